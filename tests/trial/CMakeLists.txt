add_executable(virtual_trials virtual_trials.c)
target_link_libraries(virtual_trials PRIVATE virtual_meter nvsim)

add_executable(test_stats test_stats.c)
target_link_libraries(test_stats PRIVATE joules_core ${CMOCKA_LIBRARY})
add_test(NAME trial_stats COMMAND test_stats)

add_executable(virtual_tuning virtual_tuning.c)
target_link_libraries(virtual_tuning PRIVATE virtual_meter nvsim)
