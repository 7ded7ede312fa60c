drover_library(drover_progress SOURCES meter.cc PRIVATE drover_text indicators::indicators)
