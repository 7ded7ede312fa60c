drover_library(drover_loop SOURCES outbox.cc serve.cc stepper.cc PUBLIC drover_frames
               PRIVATE drover_text Threads::Threads)
