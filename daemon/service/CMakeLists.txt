drover_library(drover_service
  SOURCES admin.cc catalog.cc event_log.cc flow.cc generate_flow.cc list_models.cc plan.cc prepare.cc provisioner.cc
          text_flows.cc
  PUBLIC drover_chat drover_host drover_pool drover_reply drover_store absl::synchronization
  PRIVATE drover_text spdlog::spdlog)
