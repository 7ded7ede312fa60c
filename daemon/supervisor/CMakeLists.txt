drover_library(drover_supervisor
  SOURCES backoff.cc calls.cc conversation.cc history.cc lifecycle.cc loading.cc placed_models.cc reporting.cc
          residency.cc supervisor.cc watchdog.cc
  PUBLIC drover_config drover_frames drover_process drover_proto_api PRIVATE drover_text)

add_subdirectory(asio)
