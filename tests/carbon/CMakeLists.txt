add_executable(test_carbon_live test_live.c)
target_link_libraries(test_carbon_live PRIVATE virtual_meter nvsim ${CMOCKA_LIBRARY})
add_test(NAME carbon_live COMMAND test_carbon_live)
set_tests_properties(carbon_live PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/doubles/nvml;NVSIM_BOARDS=datacenter;CUDA_VISIBLE_DEVICES=0")

if(JOULES_FUZZ AND CMAKE_C_COMPILER_ID MATCHES "Clang")
  set(sources carbon/columns.c carbon/footprint.c carbon/region_lists.c carbon/regions.c
              carbon/cells.c carbon/table.c base/array.c base/numbers.c base/text.c base/timestamp.c)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_executable(fuzz_intensity fuzz_intensity.c ${sources})
  target_include_directories(fuzz_intensity PRIVATE ../../src ../../include)
  instrument_for_fuzzing(fuzz_intensity)
  add_fuzz_test(intensity fuzz_intensity 20000 1000 ${CMAKE_CURRENT_SOURCE_DIR}/tables)
endif()
