joules_sources(sources .)
add_library(joules_report STATIC ${sources})
target_link_libraries(joules_report PUBLIC joules_core PRIVATE jansson)
