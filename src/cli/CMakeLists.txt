joules_sources(sources . bench compat)
add_executable(joules_cli ${sources})
target_link_libraries(joules_cli PRIVATE joules_steps joules_core $<$<PLATFORM_ID:Linux>:util>)
set_target_properties(joules_cli PROPERTIES
  OUTPUT_NAME joules
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_subdirectory(compat)
add_subdirectory(report)
