drover_library(drover_import
  SOURCES architectures.cc bert_architecture.cc bert_tokenizer.cc gguf_writer.cc import.cc json_file.cc
          llama_architecture.cc mapping.cc safetensors.cc tokenizer.cc
  PUBLIC drover_errors llama nlohmann_json::nlohmann_json PRIVATE drover_llama_base drover_process drover_text)
