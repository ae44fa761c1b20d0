file(GLOB sources CONFIGURE_DEPENDS base/*.c sensor/*.c meter/*.c record/*.c api/*.c)
add_library(joules_core STATIC ${sources})
target_include_directories(joules_core PUBLIC . ../include)
target_link_libraries(joules_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)
