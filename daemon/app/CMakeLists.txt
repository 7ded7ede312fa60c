drover_library(drover_devices SOURCES devices.cc
               PUBLIC drover_config drover_proto_api PRIVATE drover_hardware drover_text spdlog::spdlog)
drover_program(droverd SOURCES daemon.cc log.cc main.cc signals.cc systemd.cc
               PRIVATE drover_grpc drover_devices drover_hardware drover_openai drover_download drover_text spdlog::spdlog)
drover_expose_folder(droverd)
