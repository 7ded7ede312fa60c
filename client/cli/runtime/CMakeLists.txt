drover_library(drover_runtime SOURCES archive.cc install.cc
  PUBLIC drover_download drover_hardware PRIVATE drover_frames drover_text)
