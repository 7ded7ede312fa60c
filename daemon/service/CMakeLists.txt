drover_library(drover_service
  SOURCES capabilities.cc admin.cc catalog.cc decide_flow.cc encode_flows.cc event_log.cc flow.cc generate_flow.cc
          list_models.cc plan.cc prepare.cc prompt_flow.cc provisioner.cc sequences.cc text_request.cc text_flows.cc
  PUBLIC drover_prompt drover_asio drover_metrics drover_pool drover_reply drover_store absl::synchronization
  PRIVATE drover_decide drover_text spdlog::spdlog)

add_subdirectory(metrics)
