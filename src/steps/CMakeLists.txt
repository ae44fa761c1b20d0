add_library(joules_steps STATIC
  counters.c matcher.c metrics.c pattern.c progress.c reading.c scanner.c tokens.c
  tracker.c words.c)
target_include_directories(joules_steps PUBLIC ..)
set_target_properties(joules_steps PROPERTIES POSITION_INDEPENDENT_CODE ON)
