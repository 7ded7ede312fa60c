drover_library(drover_store SOURCES hub.cc lease.cc selection.cc store.cc
  PUBLIC drover_config drover_download PRIVATE drover_text nlohmann_json::nlohmann_json)
