drover_library(drover_loop SOURCES inbox.cc one_off.cc outbox.cc serve.cc stepper.cc
  PUBLIC drover_frames drover_process PRIVATE drover_text Threads::Threads)
