# Puts a stand-in before each test's command, with a ticket that tells the tests apart.
set_property(GLOBAL PROPERTY ulpgate_ticket 0)
function(add_test)
  get_property(ticket GLOBAL PROPERTY ulpgate_ticket)
  math(EXPR ticket "${ticket} + 1")
  set_property(GLOBAL PROPERTY ulpgate_ticket ${ticket})
  # ARGN would drop empty arguments and split those with a semicolon, so the call names each one.
  set(call "${ulpgate_scratch}/add_test_${ARGC}.cmake")
  if(NOT EXISTS "${call}")
    set(words "")
    math(EXPR last "${ARGC} - 1")
    foreach(place RANGE 1 ${last})
      string(APPEND words " \"\${ARGV${place}}\"")
    endforeach()
    file(WRITE "${call}" [[_add_test("${ARGV0}" "${ulpgate_program}" "${ulpgate_role}"
      "${ulpgate_exchange}" ${ticket}]] "${words})\n")
  endif()
  include("${call}")
endfunction()

# From CMake 4.4, a program may list its tests while CTest reads this. It is also the start of each
# test's command, so the stand-in takes its place, and each ticket ends in its test's name.
function(discover_tests)
  get_property(ticket GLOBAL PROPERTY ulpgate_ticket)
  math(EXPR ticket "${ticket} + 1")
  set_property(GLOBAL PROPERTY ulpgate_ticket ${ticket})
  set(keywords COMMAND DISCOVERY_ARGS DISCOVERY_MATCH DISCOVERY_PROPERTIES TEST_NAME TEST_ARGS
    TEST_PROPERTIES)
  foreach(keyword ${keywords})
    set(of_${keyword} "")
  endforeach()
  math(EXPR last "${ARGC} - 1")
  foreach(place RANGE ${last})
    list(FIND keywords "${ARGV${place}}" found)
    if(found GREATER -1)
      list(GET keywords ${found} keyword)
      continue()
    endif()
    string(APPEND of_${keyword} " \"\${ARGV${place}}\"")
    if(keyword MATCHES "^TEST_NAME$")
      string(APPEND ticket ".${ARGV${place}}")
    endif()
  endforeach()
  foreach(keyword DISCOVERY_PROPERTIES TEST_PROPERTIES)
    if(of_${keyword})
      string(PREPEND of_${keyword} ${keyword})
    endif()
  endforeach()
  cmake_language(EVAL CODE "_discover_tests(
    COMMAND \"\${ulpgate_program}\" \${ulpgate_role} \"\${ulpgate_exchange}\"
    DISCOVERY_ARGS \${ulpgate_no_ticket} ${of_COMMAND} ${of_DISCOVERY_ARGS}
    DISCOVERY_MATCH ${of_DISCOVERY_MATCH} ${of_DISCOVERY_PROPERTIES} TEST_NAME ${of_TEST_NAME}
    TEST_ARGS \"\${ticket}\" ${of_COMMAND} ${of_TEST_ARGS} ${of_TEST_PROPERTIES})")
endfunction()
