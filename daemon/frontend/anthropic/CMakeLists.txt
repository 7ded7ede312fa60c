drover_library(drover_anthropic SOURCES anthropic_dialect.cc message_request.cc message_writer.cc
  PUBLIC drover_http PRIVATE drover_dialect_common)
