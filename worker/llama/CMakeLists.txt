drover_library(drover_llama
  SOURCES engine.cc gguf_file.cc library.cc model.cc reply_guide.cc sampler.cc slots.cc vocabulary.cc
  PUBLIC drover_loop drover_text llama PRIVATE drover_process ${CMAKE_DL_LIBS})
