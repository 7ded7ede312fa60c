drover_library(drover_supervisor
  SOURCES backoff.cc calls.cc context_choice.cc history.cc lifecycle.cc memory_shares.cc model_lifecycle.cc
          model_loader.cc model_size.cc placed_model.cc placed_models.cc report_checker.cc residency.cc supervisor.cc
          token_meter.cc trial.cc watchdog.cc worker_session.cc
  PUBLIC drover_config drover_frames drover_process drover_proto_api PRIVATE drover_text absl::check)

add_subdirectory(asio)
