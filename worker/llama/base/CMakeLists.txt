drover_library(drover_llama_base
  SOURCES buffer_overrides.cc footprint.cc gguf_file.cc library.cc loaded_model.cc marker_splitter.cc model_files.cc
          normalizers.cc pages.cc preview.cc projector_file.cc tekken.cc token_tree.cc unigram.cc vocabulary.cc word_piece.cc
  PUBLIC drover_download drover_kernels drover_loop drover_text llama ${MTMD_LIBRARY} absl::flat_hash_map
  PRIVATE drover_process utf8proc::utf8proc ${PCRE2_LIBRARY} ${CMAKE_DL_LIBS})
target_compile_definitions(drover_llama_base PRIVATE DROVER_GGML_VERSION="${GGML_VERSION}")
# Only libllama calls the overrides, so the linker would otherwise leave them out.
target_link_options(drover_llama_base INTERFACE LINKER:--undefined=ggml_backend_buffer_clear)
