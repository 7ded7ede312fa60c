drover_library(drover_runtime SOURCES archive.cc install.cc PUBLIC drover_hardware drover_store PRIVATE drover_frames drover_text)
