drover_library(drover_service
  SOURCES admin.cc capabilities.cc continuation.cc decide_flow.cc disk_cache.cc disk_checkpoint.cc encode_flows.cc event_log.cc flow.cc format_cache.cc
          generate_flow.cc list_models.cc load_flow.cc model_defaults.cc plan.cc prepare.cc prompt_flow.cc
          provisioner.cc reply_parts.cc request_images.cc resolve_model.cc sequences.cc show_model.cc store_admin.cc store_catalog.cc
          store_names.cc text_flows.cc text_request.cc
  PUBLIC drover_asio drover_metrics drover_pool drover_prompt drover_proto_state drover_reply drover_store absl::crc32c
  PRIVATE drover_decide drover_text spdlog::spdlog)
set_target_properties(drover_service PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

add_subdirectory(metrics)
