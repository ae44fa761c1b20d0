# The command as it is built for macOS, from the *_darwin.c files, but over a stand-in for the few
# calls that only macOS has. The tests of children and signals then run on it too.
set(source_dir ${PROJECT_SOURCE_DIR}/src)
file(GLOB darwin_sources CONFIGURE_DEPENDS ${source_dir}/base/*_darwin.c ${source_dir}/process/*_darwin.c)
add_executable(joules_darwin libsystem.c ${darwin_sources} $<TARGET_OBJECTS:joules_cli>)
add_dependencies(joules_darwin joules_cli)
target_include_directories(joules_darwin PRIVATE include)
target_compile_options(joules_darwin PRIVATE -include${CMAKE_CURRENT_SOURCE_DIR}/include/libsystem.h)
# Each *_linux.c stays in its archive, since its *_darwin.c has already defined all that it does.
get_target_property(libraries joules_cli LINK_LIBRARIES)
target_link_libraries(joules_darwin PRIVATE ${libraries})
set_target_properties(joules_darwin PROPERTIES OUTPUT_NAME joules)

add_executable(test_darwin_libc test_libc.c)
target_include_directories(test_darwin_libc PRIVATE include ${source_dir})
target_link_libraries(test_darwin_libc PRIVATE ${CMOCKA_LIBRARY})
add_test(NAME darwin_libc COMMAND test_darwin_libc)
