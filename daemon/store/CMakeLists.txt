drover_library(drover_store
  SOURCES fetcher.cc hub.cc inventory.cc layout.cc lease.cc origin.cc removal.cc retry.cc selection.cc store.cc
  PUBLIC drover_config drover_download PRIVATE drover_text nlohmann_json::nlohmann_json)
