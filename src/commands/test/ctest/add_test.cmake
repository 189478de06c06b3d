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
