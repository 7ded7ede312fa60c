drover_library(drover_door SOURCES listen.cc request_id.cc PUBLIC drover_config drover_process)
