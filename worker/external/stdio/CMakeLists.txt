drover_library(drover_external_stdio SOURCES prompt.cc runner.cc scanner.cc turn.cc
  PUBLIC drover_external PRIVATE drover_text)
