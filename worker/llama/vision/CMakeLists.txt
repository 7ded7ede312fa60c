drover_library(drover_llama_vision
  SOURCES image_batch.cc image_encoder.cc image_runs.cc image_tokenizer.cc projector.cc stepped_task.cc
  PUBLIC drover_image drover_llama_base absl::function_ref)
