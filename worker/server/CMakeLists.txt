drover_library(drover_server SOURCES events.cc local_http.cc server.cc
  PUBLIC drover_vendor PRIVATE drover_text CURL::libcurl nlohmann_json::nlohmann_json)
