add_executable(bench_window window.c)
target_link_libraries(bench_window PRIVATE joules)
