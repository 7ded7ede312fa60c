drover_library(drover_background
  SOURCES background.cc job_request.cc job_runner.cc job_table.cc job_watchers.cc journal_keeper.cc
  PUBLIC drover_journal drover_service PRIVATE drover_text spdlog::spdlog)
