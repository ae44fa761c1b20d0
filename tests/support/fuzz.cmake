# Fuzz targets compile their sources again, so that only they carry the instrumentation.

# Instruments a target and whatever links it. Further arguments are further flags.
function(instrument_for_fuzzing target)
  set(flags -fsanitize=fuzzer,address,undefined ${ARGN} -fno-sanitize-recover=all)
  target_compile_options(${target} PUBLIC ${flags})
  target_link_options(${target} PUBLIC ${flags})
endfunction()

# A short seeded run. Further arguments are directories of samples, which stay as they are, since
# libFuzzer writes what it finds to the first directory that it is given.
function(add_fuzz_test name target runs max_bytes)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus-${name})
  add_test(NAME ${name}_fuzz
           COMMAND ${target} -seed=1 -runs=${runs} -max_len=${max_bytes} corpus-${name} ${ARGN})
endfunction()
