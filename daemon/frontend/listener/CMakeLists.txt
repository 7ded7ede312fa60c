drover_library(drover_listener SOURCES acceptor.cc api_key_auth.cc descriptors.cc inherited_sockets.cc listen.cc request_id.cc tls.cc
  PUBLIC drover_config drover_process OpenSSL::SSL PRIVATE drover_text spdlog::spdlog)
