add_library(virtual_meter STATIC virtual_meter.c)
target_include_directories(virtual_meter PUBLIC . ../doubles/nvml)
target_link_libraries(virtual_meter PUBLIC joules_core)

add_executable(play play.c)
target_link_libraries(play PRIVATE virtual_meter nvsim)
add_executable(play_old play.c)
target_link_libraries(play_old PRIVATE virtual_meter nvsim_old)
