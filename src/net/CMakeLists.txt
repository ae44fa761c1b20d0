# The metrics and their text file need only libc. The *_missing.c files stand in for the rest.
add_library(joules_net STATIC exposition.c metrics.c metrics_joules.c metrics_matcha.c listen.c
            system.c)
target_link_libraries(joules_net PUBLIC joules_core)
target_link_libraries(joules_cli PRIVATE joules_net)

if(NOT TARGET libevent)
  target_sources(joules_net PRIVATE libevent_missing.c)
  return()
endif()
target_sources(joules_net PRIVATE http.c connections.c relay.c relay_request.c relay_devices.c
               relay_answer.c)
target_link_libraries(joules_net PUBLIC libevent)

if(TARGET jansson)
  target_sources(joules_net PRIVATE relay_body.c)
  target_link_libraries(joules_net PUBLIC jansson)
else()
  target_sources(joules_net PRIVATE jansson_missing.c)
endif()
