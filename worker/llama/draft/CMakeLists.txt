drover_library(drover_llama_draft SOURCES draft.cc ngram_drafter.cc PRIVATE drover_frames)
