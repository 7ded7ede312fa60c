add_subdirectory(base)
add_subdirectory(cache)
add_subdirectory(draft)
add_subdirectory(grammar)
add_subdirectory(sampling)
add_subdirectory(encoder)

drover_library(drover_llama SOURCES engine.cc model.cc scheduler.cc
  PUBLIC drover_llama_base drover_llama_cache drover_llama_draft drover_llama_encoder drover_llama_sampling
  PRIVATE drover_process)
