cmake_minimum_required(VERSION 3.25)
project(Drover VERSION 0.1.0 LANGUAGES C CXX)

option(DROVER_LLAMA "Build the llama.cpp engine; without it, only vendors' programs are served" ON)
option(DROVER_TESTS "Build the tests" OFF)
set(DROVER_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/Targets.cmake)

add_subdirectory(lib)
add_subdirectory(proto)
add_subdirectory(config)
add_subdirectory(worker)
add_subdirectory(daemon)
add_subdirectory(client)
add_subdirectory(systemd)
add_subdirectory(deploy/packaging)

add_custom_target(programs DEPENDS droverd drover-worker drover-image drover)

if(DROVER_TESTS AND DROVER_LLAMA)
  enable_testing()
  add_subdirectory(tests)
endif()
