drover_library(drover_import
  SOURCES advice.cc architectures.cc bert_architecture.cc bert_tokenizer.cc bpe_tokenizer.cc gguf_writer.cc
          idefics3_architecture.cc import.cc
          json_file.cc llama_architecture.cc mapping.cc pooling.cc safetensors.cc sampling_defaults.cc tokenizer.cc
          tokenizer_json.cc unigram_tokenizer.cc
  PUBLIC drover_errors llama nlohmann_json::nlohmann_json PRIVATE drover_llama_base drover_process drover_text)
