drover_library(drover_external_http SOURCES events.cc local_http.cc server.cc
  PUBLIC drover_external PRIVATE drover_text CURL::libcurl nlohmann_json::nlohmann_json)
