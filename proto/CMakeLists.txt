set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
add_custom_target(generated)
set(DROVER_PROTOC $<TARGET_FILE:protobuf::protoc> CACHE STRING "protoc, for a cross build")
set(DROVER_GRPC_PLUGIN $<TARGET_FILE:gRPC::grpc_cpp_plugin> CACHE STRING "Its gRPC plugin, likewise")

# proto_library(NAME MESSAGES ... [SERVICES ...]): generated code, for files named without ".proto".
function(proto_library name)
  cmake_parse_arguments(ARG "" "" "MESSAGES;SERVICES" ${ARGN})
  foreach(stem IN LISTS ARG_MESSAGES ARG_SERVICES)
    set(outputs ${generated_dir}/${stem}.pb.cc ${generated_dir}/${stem}.pb.h)
    set(grpc_flags "")
    if(stem IN_LIST ARG_SERVICES)
      list(APPEND outputs ${generated_dir}/${stem}.grpc.pb.cc ${generated_dir}/${stem}.grpc.pb.h)
      set(grpc_flags --grpc_out=${generated_dir}
                     --plugin=protoc-gen-grpc=${DROVER_GRPC_PLUGIN})
    endif()
    add_custom_command(
      OUTPUT ${outputs}
      COMMAND ${DROVER_PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated_dir}
              ${grpc_flags} ${CMAKE_CURRENT_SOURCE_DIR}/${stem}.proto
      DEPENDS ${stem}.proto
      VERBATIM)
    list(APPEND sources ${outputs})
  endforeach()
  add_custom_target(${name}_sources DEPENDS ${sources})
  add_dependencies(generated ${name}_sources)
  add_library(${name} STATIC ${sources})
  add_dependencies(${name} ${name}_sources)
  # UBSan is slow to compile, and generated code is not ours to fix.
  target_compile_options(${name} PRIVATE -w -fno-sanitize=undefined)
  target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_dir}>)
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

proto_library(drover_proto_worker
              MESSAGES drover/wire/v1/image drover/wire/v1/one_off drover/wire/v1/profile drover/wire/v1/worker)
proto_library(drover_proto_standard MESSAGES google/rpc/error_details grpc/health/v1/health)
proto_library(drover_proto_api
              MESSAGES drover/v1/decision drover/v1/embedding drover/v1/generation drover/wire/v1/error_details
              SERVICES drover/v1/admin drover/v1/background drover/v1/inference)
target_link_libraries(drover_proto_api PUBLIC gRPC::grpc++)

proto_library(drover_proto_state MESSAGES drover/state/v1/continuation drover/state/v1/journal)
target_link_libraries(drover_proto_state PUBLIC drover_proto_api)
add_dependencies(drover_proto_state drover_proto_api_sources)

drover_library(drover_frames SOURCES checkpoints.cc frames.cc images.cc PUBLIC drover_proto_worker drover_errors)

install(DIRECTORY drover/v1 DESTINATION ${CMAKE_INSTALL_DATADIR}/drover/proto/drover)
install(DIRECTORY ${generated_dir}/drover/v1 DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/drover
        FILES_MATCHING PATTERN "*.h")
