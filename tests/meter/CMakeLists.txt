add_library(virtual_meter STATIC virtual_meter.c)
target_include_directories(virtual_meter PUBLIC . ../doubles/nvml)
target_link_libraries(virtual_meter PUBLIC joules_core)

add_executable(play play.c)
target_link_libraries(play PRIVATE virtual_meter nvsim)
add_executable(play_old play.c)
target_link_libraries(play_old PRIVATE virtual_meter nvsim_old)

add_executable(virtual_job virtual_job.c ../sensor/live_sysfs.c)
target_link_libraries(virtual_job PRIVATE virtual_meter joules_commands nvsim)

add_executable(test_threads test_threads.c)
target_link_libraries(test_threads PRIVATE joules Threads::Threads m ${CMOCKA_LIBRARY})
add_test(NAME meter_threads COMMAND test_threads)
set_tests_properties(meter_threads PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/doubles/nvml;NVSIM_BOARDS=datacenter;CUDA_VISIBLE_DEVICES=0")

if(JOULES_FUZZ AND CMAKE_C_COMPILER_ID MATCHES "Clang")
  file(GLOB analysis ${PROJECT_SOURCE_DIR}/src/analysis/*.c)
  add_executable(fuzz_readings fuzz_readings.c ${analysis}
                 ${PROJECT_SOURCE_DIR}/src/acquire/reading_text.c
                 ${PROJECT_SOURCE_DIR}/src/record/replay.c)
  target_link_libraries(fuzz_readings PRIVATE joules_core)
  instrument_for_fuzzing(fuzz_readings -fno-sanitize=float-divide-by-zero)
  add_fuzz_test(readings fuzz_readings 20000 4000 ${CMAKE_CURRENT_SOURCE_DIR}/readings)
endif()

add_executable(test_collector test_collector.c)
target_link_libraries(test_collector PRIVATE joules_core ${CMOCKA_LIBRARY})
add_test(NAME collector COMMAND test_collector)
set_tests_properties(collector PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/doubles/nvml;NVSIM_BOARDS=datacenter;CUDA_VISIBLE_DEVICES=0")

add_executable(test_session test_session.c)
target_link_libraries(test_session PRIVATE virtual_meter nvsim ${CMOCKA_LIBRARY})
add_test(NAME session COMMAND test_session)
set_tests_properties(session PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/doubles/nvml;NVSIM_BOARDS=datacenter;CUDA_VISIBLE_DEVICES=0")

add_executable(test_requests test_requests.c)
target_link_libraries(test_requests PRIVATE virtual_meter nvsim ${CMOCKA_LIBRARY})
add_test(NAME requests COMMAND test_requests)
set_tests_properties(requests PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/doubles/nvml;NVSIM_BOARDS=datacenter;CUDA_VISIBLE_DEVICES=0")

add_executable(virtual_server virtual_server.c)
target_link_libraries(virtual_server PRIVATE virtual_meter nvsim)
