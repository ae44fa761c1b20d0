if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.20)
  project(joules_doubles LANGUAGES C)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
endif()
find_package(Threads REQUIRED)

set(nvsim_sources
    boards.c buffer.c call.c clock.c config.c control.c grid.c heat.c history.c model.c replay.c
    sim.c state.c transient.c
    nvml_controls.c nvml_devices.c nvml_power.c nvml_processes.c nvml_telemetry.c)
list(TRANSFORM nvsim_sources PREPEND nvml/)

function(nvsim_settings target)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 11 C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
endfunction()

function(nvsim_library target directory)
  add_library(${target} SHARED ${ARGN})
  nvsim_settings(${target})
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${directory})
  target_include_directories(${target} INTERFACE nvml)
  target_link_libraries(${target} PRIVATE Threads::Threads m)
  # The boards outlive a dlclose(), and two of these libraries in one process stay apart.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)
endfunction()

add_library(nvsim_objects OBJECT ${nvsim_sources})
nvsim_settings(nvsim_objects)

nvsim_library(nvsim nvml $<TARGET_OBJECTS:nvsim_objects> nvml/driver_new.c)
nvsim_library(nvsim_old nvml-old $<TARGET_OBJECTS:nvsim_objects> nvml/driver_old.c)
set_target_properties(nvsim nvsim_old PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1)

# What nvsim.py loads. Under its own name it never answers the process's later search for the
# driver, and without sanitizers it loads into an ordinary Python.
nvsim_library(nvsim_control nvml ${nvsim_sources} nvml/driver_new.c)
target_compile_options(nvsim_control PRIVATE -fno-sanitize=all)
target_link_options(nvsim_control PRIVATE -fno-sanitize=all)
add_dependencies(nvsim nvsim_control)
