add_library(steps_transcript STATIC transcript.c)
target_link_libraries(steps_transcript PUBLIC joules_steps ${CMOCKA_LIBRARY})

foreach(name logs detection streams pattern metrics)
  add_executable(test_steps_${name} test_${name}.c)
  target_link_libraries(test_steps_${name} PRIVATE steps_transcript)
  add_test(NAME steps_${name} COMMAND test_steps_${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()

add_executable(bench_scanner bench_scanner.c)
target_link_libraries(bench_scanner PRIVATE joules_steps)

if(JOULES_FUZZ AND CMAKE_C_COMPILER_ID MATCHES "Clang")
  # The sources are compiled again, so that only this target carries the fuzzer's instrumentation.
  get_target_property(sources joules_steps SOURCES)
  get_target_property(source_dir joules_steps SOURCE_DIR)
  list(TRANSFORM sources PREPEND ${source_dir}/)
  add_executable(fuzz_scanner fuzz_scanner.c ${sources})
  target_include_directories(fuzz_scanner PRIVATE ${source_dir}/..)
  set(fuzz_flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(fuzz_scanner PRIVATE ${fuzz_flags})
  target_link_options(fuzz_scanner PRIVATE ${fuzz_flags})

  # libFuzzer writes what it finds to the first directory, which keeps the logs as they are.
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus)
  add_test(NAME steps_fuzz
           COMMAND fuzz_scanner -seed=1 -runs=2000 -max_len=6000 corpus
                   ${CMAKE_CURRENT_SOURCE_DIR}/logs)
endif()
