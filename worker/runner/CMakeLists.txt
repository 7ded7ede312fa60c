drover_library(drover_runner SOURCES prompt.cc runner.cc scanner.cc turn.cc
  PUBLIC drover_vendor PRIVATE drover_text)
