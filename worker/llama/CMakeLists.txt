drover_library(drover_llama
  SOURCES engine.cc gguf_file.cc library.cc model.cc sampler.cc slots.cc vocabulary.cc
  PUBLIC drover_loop llama PRIVATE drover_process drover_text ${CMAKE_DL_LIBS})
