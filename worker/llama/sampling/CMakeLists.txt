drover_library(drover_llama_sampling SOURCES lookahead.cc reply_guide.cc sampler.cc
  PUBLIC drover_llama_base drover_llama_draft drover_llama_grammar)
