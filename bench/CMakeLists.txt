add_executable(bench_window window.c)
target_link_libraries(bench_window PRIVATE joules)

add_executable(bench_month month.c)
target_link_libraries(bench_month PRIVATE virtual_meter nvsim)
