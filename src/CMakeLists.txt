# ---- The library, which needs only libc ----

joules_sources(sources base sensor acquire analysis meter trial carbon record api)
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

# ---- What reads records, which needs jansson ----

if(TARGET jansson)
  set(assets page.html page.css page.js svg.js)
  list(TRANSFORM assets PREPEND render/page/ OUTPUT_VARIABLE asset_paths)
  add_custom_command(OUTPUT assets.c
    COMMAND ${CMAKE_COMMAND} "-DFILES=${assets}" -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/assets.c
            -P embed.cmake
    DEPENDS render/page/embed.cmake ${asset_paths}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/render/page VERBATIM)
  joules_sources(sources record/read merge render/report render/page)
  add_library(joules_reports STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/assets.c)
  target_link_libraries(joules_reports PUBLIC joules_render jansson)
endif()

joules_sources(sources render)
add_library(joules_render STATIC ${sources})
target_link_libraries(joules_render PUBLIC joules_core)

# ---- The command ----

# Takes the files that need a library out of `sources` if it is absent, or else their stand-ins,
# which are named *_missing.c and tell the user what to install.
macro(joules_optional library files)
  if(TARGET ${library})
    list(FILTER sources EXCLUDE REGEX "${library}_missing\\.c$")
  else()
    list(FILTER sources EXCLUDE REGEX "/(${files})\\.c$")
  endif()
endmacro()

joules_sources(sources net net/proxy steps launch process bench probe monitor compat)
joules_optional(jansson "compat/matcha_(runs|diff)")
joules_optional(libevent "net/(http|otlp_client|connections|relay|relay_[a-z]+|proxy/[a-z_]+)")
add_library(joules_commands STATIC ${sources})
target_link_libraries(joules_commands PUBLIC joules_render $<$<PLATFORM_ID:Linux>:util>
                      $<TARGET_NAME_IF_EXISTS:joules_reports> $<TARGET_NAME_IF_EXISTS:libevent>)

joules_sources(sources cli)
joules_optional(jansson "cli/(report|diff|matcha_diff)")
add_executable(joules_cli ${sources})
target_link_libraries(joules_cli PRIVATE joules_commands)
set_target_properties(joules_cli PROPERTIES
  OUTPUT_NAME joules RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
