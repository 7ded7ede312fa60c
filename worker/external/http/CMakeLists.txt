drover_library(drover_external_http SOURCES events.cc request_body.cc server.cc
  PUBLIC drover_external PRIVATE drover_download drover_image drover_text nlohmann_json::nlohmann_json)
