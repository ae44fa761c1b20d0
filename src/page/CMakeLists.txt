set(assets page.html page.css page.js)
add_custom_command(OUTPUT assets.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${assets}" -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/assets.c
          -P embed.cmake
  DEPENDS embed.cmake ${assets}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)

joules_sources(sources .)
add_library(joules_page STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/assets.c)
target_link_libraries(joules_page PUBLIC joules_report joules_core)
