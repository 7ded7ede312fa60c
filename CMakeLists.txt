cmake_minimum_required(VERSION 3.25)
project(Drover VERSION 0.1.0 LANGUAGES C CXX)

option(DROVER_TESTS "Build the tests" OFF)
set(DROVER_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(status)
add_subdirectory(text)
add_subdirectory(proto)
add_subdirectory(config)
add_subdirectory(process)
add_subdirectory(hardware)
add_subdirectory(progress)
add_subdirectory(worker)
add_subdirectory(daemon)
add_subdirectory(client)

add_custom_target(programs DEPENDS droverd drover-worker drover)

if(DROVER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
