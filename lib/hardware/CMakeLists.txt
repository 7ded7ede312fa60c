drover_library(drover_hardware SOURCES backends.cc instructions.cc npus.cc runtime.cc
  PUBLIC drover_process drover_errors PRIVATE drover_frames drover_text)
