drover_library(drover_llama_encoder SOURCES bert_head.cc encoder.cc
  PUBLIC drover_llama_base PRIVATE drover_process)
