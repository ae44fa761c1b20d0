if(NOT (TARGET jansson AND JOULES_FUZZ AND CMAKE_C_COMPILER_ID MATCHES "Clang"))
  return()
endif()

# The sources are compiled again, so that only these targets carry the fuzzer's instrumentation.
get_target_property(sources joules_report SOURCES)
add_library(report_fuzzed STATIC ${sources})
target_link_libraries(report_fuzzed PUBLIC joules_core jansson)
set(fuzz_flags -fsanitize=fuzzer,address,undefined -fno-sanitize=float-divide-by-zero
               -fno-sanitize-recover=all)
target_compile_options(report_fuzzed PUBLIC ${fuzz_flags})
target_link_options(report_fuzzed PUBLIC ${fuzz_flags})

# libFuzzer writes what it finds to the first directory, which keeps the samples as they are.
function(add_report_fuzzer name runs)
  add_executable(fuzz_${name} fuzz_${name}.c mutate.c)
  target_link_libraries(fuzz_${name} PRIVATE report_fuzzed)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus-${name})
  add_test(NAME ${name}_fuzz
           COMMAND fuzz_${name} -seed=1 -runs=${runs} -max_len=30000 corpus-${name}
                   ${CMAKE_CURRENT_SOURCE_DIR}/samples)
endfunction()
add_report_fuzzer(records 2000)
add_report_fuzzer(shapes 3000)
