drover_program(droverd SOURCES daemon.cc devices.cc log.cc main.cc signals.cc systemd.cc
               PRIVATE drover_api drover_hardware drover_openai drover_progress drover_text spdlog::spdlog)
drover_expose_folder(droverd)
