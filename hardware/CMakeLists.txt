drover_library(drover_hardware SOURCES backends.cc npus.cc PUBLIC drover_status
  PRIVATE drover_process drover_text)
