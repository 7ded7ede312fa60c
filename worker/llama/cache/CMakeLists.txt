drover_library(drover_llama_cache
  SOURCES checkpoint_file.cc checkpoint_pacer.cc compaction.cc contents.cc slots.cc snapshot.cc
  PUBLIC drover_loop llama absl::crc32c absl::time PRIVATE drover_text)
