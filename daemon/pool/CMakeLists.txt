drover_library(drover_pool SOURCES dispatch.cc oversight.cc placement.cc pool.cc recovery.cc
               PUBLIC drover_supervisor PRIVATE drover_text)
