# drover_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...])
#
# Defines the current folder's library. Its headers are included by their path from the repository
# root, but only targets that link it can find them, so an undeclared dependency fails to compile.
function(drover_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  drover_expose_folder(${name})
endfunction()

# Gives the target an include directory of symlinks to the current folder's files. Subfolders are
# separate targets, so they are left out unless RECURSE is given.
function(drover_expose_folder target)
  set(view ${PROJECT_BINARY_DIR}/include/${target})
  file(REMOVE_RECURSE ${view})
  if(ARGN STREQUAL "RECURSE")
    file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.h)
  else()
    # Highway's sources include themselves.
    file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.h *.cc)
  endif()
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    file(MAKE_DIRECTORY ${view}/${folder})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${file} ${view}/${file} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${view}>)
endfunction()

# drover_program(NAME SOURCES ... PRIVATE ...): a program that is shipped.
function(drover_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PRIVATE" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_PRIVATE})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  install(TARGETS ${name})
endfunction()
