# Programs and libraries that the pytest modules for the back ends drive.
add_executable(read_ports read_ports.c)
target_link_libraries(read_ports PRIVATE joules_core)

foreach(driver unruly stub)
  add_library(${driver}_driver MODULE ${driver}_driver.c)
  set_target_properties(${driver}_driver PROPERTIES
    OUTPUT_NAME nvidia-ml SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${driver})
endforeach()

# test_nvidia_abi.py compiles this file. The target only shows the linters how.
file(GLOB nvml_hints ${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/nvidia/*/include)
find_path(NVML_INCLUDE_DIR nvml.h HINTS ${nvml_hints})
if(NVML_INCLUDE_DIR)
  add_library(nvml_declarations OBJECT EXCLUDE_FROM_ALL nvml_declarations.c)
  target_include_directories(nvml_declarations SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
  target_link_libraries(nvml_declarations PRIVATE joules_core)
endif()

# Sysfs trees that are served live: to any process by preloading, and on a virtual clock.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_library(live_sysfs MODULE live_sysfs.c)
  target_link_libraries(live_sysfs PRIVATE m)
  # A command's children load it too, and they have no sanitizer's runtime.
  target_compile_options(live_sysfs PRIVATE -fno-sanitize=all)
  target_link_options(live_sysfs PRIVATE -fno-sanitize=all)
  add_executable(virtual_sysfs virtual_sysfs.c live_sysfs.c)
  target_link_libraries(virtual_sysfs PRIVATE virtual_meter nvsim)
endif()

if(JOULES_FUZZ AND CMAKE_C_COMPILER_ID MATCHES "Clang")
  add_executable(fuzz_metrics fuzz_metrics.c ${PROJECT_SOURCE_DIR}/src/sensor/amdgpu_metrics.c)
  target_include_directories(fuzz_metrics PRIVATE ${PROJECT_SOURCE_DIR}/src)
  instrument_for_fuzzing(fuzz_metrics)
  add_fuzz_test(metrics fuzz_metrics 300000 4096)
endif()
