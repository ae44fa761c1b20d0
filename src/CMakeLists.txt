joules_sources(sources base sensor device acquire analysis meter trial carbon record api)
add_library(joules_objects OBJECT ${sources})
set(system_libraries pthread ${CMAKE_DL_LIBS} m)
target_include_directories(joules_objects PUBLIC . ../include)
target_link_libraries(joules_objects PUBLIC ${system_libraries})
set_target_properties(joules_objects PROPERTIES C_VISIBILITY_PRESET hidden)
# objcopy, below, cannot localise the symbols of link-time-optimised code.
target_compile_options(joules_objects PRIVATE -fno-lto)

# The library with its internals, for the command, the Python extension and the tests.
add_library(joules_core STATIC)
target_link_libraries(joules_core PUBLIC joules_objects)

# Before 1.0, any minor release may change the ABI.
add_library(joules SHARED)
target_link_libraries(joules PRIVATE joules_objects)
set_target_properties(joules PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# The thread of a driver call that hangs outlives its meter, so dlclose() must not unmap the code.
# macOS has no such option, and no such driver.
if(NOT APPLE)
  target_link_options(joules PRIVATE LINKER:-z,nodelete)
endif()

# Hidden symbols in an archive still collide with a program's own, so the objects become one in
# which everything but the API is local. Apple's linker makes them local unasked.
if(APPLE)
  list(TRANSFORM CMAKE_OSX_ARCHITECTURES PREPEND "-arch;" OUTPUT_VARIABLE architectures)
  separate_arguments(words UNIX_COMMAND "${CMAKE_C_COMPILER_ARG1}")
  set(merge ${CMAKE_C_COMPILER} ${words} ${architectures} -nostdlib -r)
else()
  set(merge ${CMAKE_LINKER} -r)
  set(localize COMMAND ${CMAKE_OBJCOPY} --localize-hidden joules.o)
endif()
add_custom_command(OUTPUT joules.o
  COMMAND ${merge} $<TARGET_OBJECTS:joules_objects> -o joules.o
  ${localize}
  DEPENDS joules_objects $<TARGET_OBJECTS:joules_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(joules_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/joules.o)
target_link_libraries(joules_static INTERFACE ${system_libraries})
set_target_properties(joules_static PROPERTIES
  OUTPUT_NAME joules EXPORT_NAME static LINKER_LANGUAGE C)

foreach(library joules joules_static)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
add_library(joules::joules ALIAS joules)
add_library(joules::static ALIAS joules_static)
