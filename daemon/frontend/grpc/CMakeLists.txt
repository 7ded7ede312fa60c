drover_library(drover_grpc SOURCES admin_api.cc background_api.cc grpc_server.cc inference_api.cc rpc_status.cc
  PUBLIC drover_background drover_listener drover_service
  # Nothing calls the standard descriptors: they register themselves, so the linker must keep them.
  PRIVATE drover_text $<LINK_LIBRARY:WHOLE_ARCHIVE,drover_proto_standard> gRPC::grpc++_reflection)
