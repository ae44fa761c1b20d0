if(NOT (JOULES_FUZZ AND CMAKE_C_COMPILER_ID MATCHES "Clang"))
  return()
endif()

function(add_net_fuzzer name runs)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_executable(fuzz_${name} fuzz_${name}.c ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE joules_core)
  instrument_for_fuzzing(fuzz_${name} -fsanitize=float-cast-overflow)
  add_fuzz_test(${name} fuzz_${name} ${runs} 2000 ${CMAKE_CURRENT_SOURCE_DIR}/${name})
endfunction()

add_net_fuzzer(relay_client 50000 sensor/relay.c sensor/relay_control.c base/json_values.c
               sensor/relay_reply.c)
if(TARGET libevent AND TARGET jansson)
  add_net_fuzzer(relay_server 100000 net/relay_request.c net/relay_answer.c
                 net/relay_devices.c)
  target_link_libraries(fuzz_relay_server PRIVATE libevent jansson)
endif()
if(TARGET libevent)
  add_net_fuzzer(otlp_options 50000 net/otlp_headers.c net/otlp_client.c net/http.c
                 net/connections.c)
  target_link_libraries(fuzz_otlp_options PRIVATE libevent)
endif()
if(TARGET jansson)
  add_net_fuzzer(llm_traffic 100000 net/proxy/llm_request.c net/proxy/llm_reply.c
                 base/json_values.c)
  target_link_libraries(fuzz_llm_traffic PRIVATE jansson)
endif()
