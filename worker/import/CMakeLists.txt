drover_library(drover_import
  SOURCES gguf_writer.cc import.cc json_file.cc llama_architecture.cc safetensors.cc tokenizer.cc
  PUBLIC drover_status llama nlohmann_json::nlohmann_json PRIVATE drover_llama drover_text)
