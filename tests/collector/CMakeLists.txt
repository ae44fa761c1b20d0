add_executable(test_collector test_collector.c)
target_link_libraries(test_collector PRIVATE joules_core ${CMOCKA_LIBRARY})
add_test(NAME collector COMMAND test_collector)
set_tests_properties(collector PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/doubles/nvml;NVSIM_BOARDS=datacenter;CUDA_VISIBLE_DEVICES=0")
