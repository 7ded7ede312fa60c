drover_library(drover_reloader SOURCES devices.cc reloader.cc
  PUBLIC drover_config drover_listener drover_proto_api PRIVATE drover_hardware drover_text spdlog::spdlog)
drover_program(droverd SOURCES daemon.cc greeting.cc log.cc main.cc preflight.cc signals.cc systemd.cc
  PRIVATE drover_dialects drover_download drover_grpc drover_hardware drover_reloader drover_text absl::log_globals
          absl::log_initialize absl::log_sink_registry spdlog::spdlog)
