drover_library(drover_pool
  SOURCES aging.cc checkpoint_cache.cc checkpoint_keeper.cc device_set.cc dispatcher.cc fair_share.cc job.cc model_directory.cc model_registry.cc
          placement.cc pool.cc queue.cc recovery.cc request_registry.cc rollout.cc status.cc stored_models.cc
  PUBLIC drover_supervisor PRIVATE drover_text absl::check)
