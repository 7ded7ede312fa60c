drover_library(drover_llama
  SOURCES bert_head.cc encoder.cc engine.cc gguf_file.cc library.cc loaded_model.cc model.cc reply_guide.cc
          sampler.cc slots.cc vocabulary.cc word_piece.cc
  PUBLIC drover_loop drover_process drover_text llama PRIVATE utf8proc::utf8proc ${CMAKE_DL_LIBS})
