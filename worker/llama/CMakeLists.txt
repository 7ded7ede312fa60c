drover_library(drover_llama
  SOURCES bert_head.cc draft.cc echo.cc encoder.cc engine.cc gguf_file.cc grammar_shape.cc library.cc
          loaded_model.cc lookahead.cc model.cc parking.cc reply_guide.cc sampler.cc schedule.cc seating.cc
          slots.cc snapshot.cc token_tree.cc vocabulary.cc word_piece.cc
  PUBLIC drover_kernels drover_loop drover_process drover_text llama
  PRIVATE utf8proc::utf8proc ${CMAKE_DL_LIBS})
set_target_properties(drover_llama PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(drover_llama PRIVATE DROVER_GGML_VERSION="${GGML_VERSION}")
