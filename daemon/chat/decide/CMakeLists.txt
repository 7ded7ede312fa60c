drover_library(drover_decide SOURCES ballot.cc forward.cc questions.cc PUBLIC drover_prompt PRIVATE drover_text)
