drover_library(drover_llama_draft SOURCES draft.cc echo.cc)
