# Sanitizers replace the allocator themselves, and a year is slow under them.
if(NOT JOULES_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_library(saboteur MODULE saboteur.c)
  target_link_libraries(saboteur PRIVATE ${CMAKE_DL_LIBS})

  add_executable(long_run long_run.c)
  target_link_libraries(long_run PRIVATE virtual_meter nvsim)
endif()
