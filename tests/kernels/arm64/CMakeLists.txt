# The kernels and their tests alone, so that a cross build needs few libraries.
cmake_minimum_required(VERSION 3.25)
project(DroverKernels LANGUAGES C CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)

include(${PROJECT_SOURCE_DIR}/cmake/Compiler.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Targets.cmake)
foreach(package absl ggml GTest hwy)
  find_package(${package} CONFIG REQUIRED)
endforeach()

add_subdirectory(${PROJECT_SOURCE_DIR}/worker/kernels kernels)

file(GLOB sources CONFIGURE_DEPENDS ../*_test.cc)
add_executable(kernels_test ${sources})
target_compile_options(kernels_test PRIVATE -O1)
target_include_directories(kernels_test PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(kernels_test PRIVATE drover_kernels GTest::gmock_main)
