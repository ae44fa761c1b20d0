option(JOULES_COMPAT_LINKS "Install matcha and timemory-nvml as links to joules" OFF)

# The build tree keeps its links out of bin/, so that putting that on the PATH hides nothing.
set(links ${PROJECT_BINARY_DIR}/compat-bin)
file(MAKE_DIRECTORY ${links} ${CMAKE_CURRENT_BINARY_DIR}/links)
foreach(name matcha timemory-nvml)
  file(CREATE_LINK ../bin/joules ${links}/${name} SYMBOLIC)
  file(CREATE_LINK joules ${CMAKE_CURRENT_BINARY_DIR}/links/${name} SYMBOLIC)
endforeach()
if(JOULES_COMPAT_LINKS)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/links/ TYPE BIN)
endif()
