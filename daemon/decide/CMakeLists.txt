drover_library(drover_decide SOURCES ballot.cc questions.cc PUBLIC drover_chat PRIVATE drover_text)
