drover_library(drover_llama_sampling SOURCES grammar_shape.cc lookahead.cc reply_guide.cc sampler.cc
  PUBLIC drover_llama_base drover_llama_draft)
