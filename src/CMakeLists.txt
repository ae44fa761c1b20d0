add_library(joules_objects OBJECT
  base/duration.c base/json.c base/notices.c base/os_linux.c base/text.c
  sensor/cpu_zone.c sensor/cuda_visible.c sensor/nvml.c sensor/nvml_api.c sensor/nvml_gpus.c
  sensor/nvml_models.c sensor/nvml_telemetry.c sensor/perf.c sensor/rapl.c sensor/sensor.c
  sensor/sysfs.c
  meter/cadence.c meter/crosscheck.c meter/curve.c meter/fit.c meter/fit_solve.c meter/ledger.c
  meter/measure.c meter/meter.c meter/names.c meter/peak.c meter/phases.c meter/query.c
  meter/sampler.c meter/selection.c meter/source_buffer.c meter/source_counter.c
  meter/source_polled.c meter/summary.c meter/sweep.c meter/timeline.c meter/trace.c meter/track.c
  meter/telemetry.c meter/variety.c meter/window.c
  record/fields.c record/identity.c record/output.c record/spool.c record/writer.c
  api/config.c api/error.c api/session.c)
set(system_libraries pthread ${CMAKE_DL_LIBS} m)
target_include_directories(joules_objects PUBLIC . ../include)
target_link_libraries(joules_objects PUBLIC ${system_libraries})
set_target_properties(joules_objects PROPERTIES C_VISIBILITY_PRESET hidden)
# objcopy, below, cannot localise the symbols of link-time-optimised code.
target_compile_options(joules_objects PRIVATE -fno-lto)

# The library with its internals, for the command, the Python extension and the tests.
add_library(joules_core STATIC)
target_link_libraries(joules_core PUBLIC joules_objects)

# Before 1.0, any minor release may change the ABI.
add_library(joules SHARED)
target_link_libraries(joules PRIVATE joules_objects)
set_target_properties(joules PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# The thread of a driver call that hangs outlives its meter, so dlclose() must not unmap the code.
target_link_options(joules PRIVATE LINKER:-z,nodelete)

# Hidden symbols in an archive still collide with a program's own, so the objects become one in
# which everything but the API is local.
add_custom_command(OUTPUT joules.o
  COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:joules_objects> -o joules.o
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden joules.o
  DEPENDS joules_objects $<TARGET_OBJECTS:joules_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(joules_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/joules.o)
target_link_libraries(joules_static INTERFACE ${system_libraries})
set_target_properties(joules_static PROPERTIES
  OUTPUT_NAME joules EXPORT_NAME static LINKER_LANGUAGE C)

foreach(library joules joules_static)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
add_library(joules::joules ALIAS joules)
add_library(joules::static ALIAS joules_static)
