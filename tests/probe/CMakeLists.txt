add_executable(virtual_probe virtual_probe.c ../sensor/live_sysfs.c)
target_link_libraries(virtual_probe PRIVATE joules_commands nvsim)
