find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)

set(package ${PROJECT_BINARY_DIR}/python/joules)

joules_sources(sources ext)
Python_add_library(joules_python MODULE ${sources})
target_compile_definitions(joules_python PRIVATE Py_LIMITED_API=0x03090000)
target_link_libraries(joules_python PRIVATE joules_core)
# Only PyInit is exported, so that a libjoules in the same process never binds to this copy.
# macOS binds each symbol to the library that it was linked from.
if(NOT APPLE)
  target_link_options(joules_python PRIVATE
    LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/ext/exports.map)
endif()
set_target_properties(joules_python PROPERTIES OUTPUT_NAME _core SUFFIX .abi3.so
                      C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS joules_python DESTINATION joules COMPONENT wheel)
  install(PROGRAMS $<TARGET_FILE:joules_cli> DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
else()
  # Links make the build tree importable, and keep it current as the sources are edited.
  file(MAKE_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS joules/*.py joules/*.pyi joules/py.typed)
  foreach(module ${modules})
    cmake_path(GET module FILENAME name)
    file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
