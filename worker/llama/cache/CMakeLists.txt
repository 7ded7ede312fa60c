drover_library(drover_llama_cache SOURCES parking.cc compaction.cc contents.cc slots.cc snapshot.cc PUBLIC llama)
