# What DROVER_SANITIZE does to a build.

# NDEBUG changes the layout of types in the prebuilt libraries, so it stays on.
set(CMAKE_CXX_FLAGS_SANITIZE "-O0 -g1 -DNDEBUG")
set(CMAKE_CXX_FLAGS_FUZZ "-g1 -DNDEBUG")

if(NOT DROVER_SANITIZE)
  return()
endif()

add_compile_options(-fsanitize=${DROVER_SANITIZE} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${DROVER_SANITIZE})
if(DROVER_SANITIZE MATCHES thread)
  # TSan cannot follow Asio's fences. It still sees the mutex that orders the handlers.
  add_compile_definitions(BOOST_ASIO_DISABLE_FENCED_BLOCK)
endif()

if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE STREQUAL "Sanitize"))
  add_compile_options("SHELL:-include ${CMAKE_CURRENT_LIST_DIR}/prebuilt_abi.h")
  return()
endif()

# The rest of this file only shortens the build. ASan's checks compile faster as calls than inline,
# and detect the same errors.
add_compile_options(--param=asan-instrumentation-with-call-threshold=0)
# GCC does not run its garbage collector until its heap has this many KiB.
add_compile_options(--param=ggc-min-heapsize=1000000)

# Third-party headers are precompiled once for all targets, which must therefore share these flags.
add_compile_options(-fPIC)
add_compile_definitions($<TARGET_PROPERTY:protobuf::libprotobuf,INTERFACE_COMPILE_DEFINITIONS>)

file(CONFIGURE OUTPUT precompiled.cc CONTENT "")
add_library(drover_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cc)
target_link_libraries(drover_precompiled PRIVATE gRPC::grpc++ nlohmann_json::nlohmann_json)
target_precompile_headers(drover_precompiled PRIVATE
  ${CMAKE_CURRENT_LIST_DIR}/prebuilt_abi.h ${CMAKE_CURRENT_LIST_DIR}/precompiled.h)

function(drover_reuse_precompiled folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets drover_precompiled)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(NOT type MATCHES "UTILITY|INTERFACE")
      target_precompile_headers(${target} REUSE_FROM drover_precompiled)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    drover_reuse_precompiled(${child})
  endforeach()
endfunction()
cmake_language(DEFER CALL drover_reuse_precompiled ${PROJECT_SOURCE_DIR})
