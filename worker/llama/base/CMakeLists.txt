drover_library(drover_llama_base
  SOURCES gguf_file.cc library.cc loaded_model.cc token_tree.cc vocabulary.cc word_piece.cc
  PUBLIC drover_kernels drover_loop drover_text llama PRIVATE utf8proc::utf8proc ${CMAKE_DL_LIBS})
target_compile_definitions(drover_llama_base PRIVATE DROVER_GGML_VERSION="${GGML_VERSION}")
