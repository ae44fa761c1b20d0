add_library(steps_transcript STATIC transcript.c)
target_link_libraries(steps_transcript PUBLIC joules_commands ${CMOCKA_LIBRARY})

foreach(name logs detection streams pattern metrics)
  add_executable(test_steps_${name} test_${name}.c)
  target_link_libraries(test_steps_${name} PRIVATE steps_transcript)
  add_test(NAME steps_${name} COMMAND test_steps_${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()

add_executable(test_steps_accounting test_accounting.c)
target_link_libraries(test_steps_accounting PRIVATE joules_commands virtual_meter nvsim
                      ${CMOCKA_LIBRARY})
add_test(NAME steps_accounting COMMAND test_steps_accounting)
set_tests_properties(steps_accounting PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/doubles/nvml;NVSIM_BOARDS=datacenter;CUDA_VISIBLE_DEVICES=0")

add_executable(bench_scanner bench_scanner.c)
target_link_libraries(bench_scanner PRIVATE joules_commands)

if(JOULES_FUZZ AND CMAKE_C_COMPILER_ID MATCHES "Clang")
  joules_sources(sources ${PROJECT_SOURCE_DIR}/src/steps)
  list(FILTER sources EXCLUDE REGEX "/(accounting|costly)\\.c$")
  add_executable(fuzz_scanner fuzz_scanner.c ${sources})
  target_link_libraries(fuzz_scanner PRIVATE joules_core)
  instrument_for_fuzzing(fuzz_scanner)
  add_fuzz_test(steps fuzz_scanner 2000 6000 ${CMAKE_CURRENT_SOURCE_DIR}/logs)
endif()
