drover_library(drover_doctor SOURCES doctor.cc PUBLIC drover_config
  PRIVATE drover_runner drover_server drover_text)
