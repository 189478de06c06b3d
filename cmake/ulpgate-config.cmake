# find_package(ulpgate) gives the target ulpgate::ulpgate, which is the header ulpgate.h.
if(NOT TARGET ulpgate::ulpgate)
  add_library(ulpgate::ulpgate INTERFACE IMPORTED)
  get_filename_component(_ulpgate_include "${CMAKE_CURRENT_LIST_DIR}/../include" ABSOLUTE)
  set_target_properties(ulpgate::ulpgate PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_ulpgate_include}")
  unset(_ulpgate_include)
endif()
