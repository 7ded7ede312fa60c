drover_library(drover_decide SOURCES ballot.cc forward.cc questions.cc PUBLIC drover_chat PRIVATE drover_text)
