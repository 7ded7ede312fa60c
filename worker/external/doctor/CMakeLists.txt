drover_library(drover_doctor SOURCES doctor.cc PUBLIC drover_config
  PRIVATE drover_external_stdio drover_external_http drover_text)
