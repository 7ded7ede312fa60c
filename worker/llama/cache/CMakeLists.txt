drover_library(drover_llama_cache SOURCES parking.cc seating.cc slots.cc snapshot.cc PUBLIC llama)
