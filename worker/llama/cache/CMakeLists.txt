drover_library(drover_llama_cache SOURCES parking.cc compaction.cc slots.cc snapshot.cc PUBLIC llama)
