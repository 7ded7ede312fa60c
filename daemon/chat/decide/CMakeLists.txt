drover_library(drover_decide SOURCES choice_prompt.cc forward.cc questions.cc PUBLIC drover_prompt PRIVATE drover_text)
