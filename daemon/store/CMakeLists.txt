drover_library(drover_store SOURCES files.cc http.cc hub.cc selection.cc store.cc
  PUBLIC drover_config drover_process
  PRIVATE drover_text CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto)
