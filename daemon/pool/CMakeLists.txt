drover_library(drover_pool SOURCES changes.cc dispatch.cc oversight.cc placement.cc pool.cc queue.cc
               recovery.cc PUBLIC drover_supervisor PRIVATE drover_text)
