drover_library(drover_listener SOURCES api_key_auth.cc descriptors.cc listen.cc request_id.cc tls.cc
  PUBLIC drover_config drover_process OpenSSL::SSL PRIVATE drover_text spdlog::spdlog)
