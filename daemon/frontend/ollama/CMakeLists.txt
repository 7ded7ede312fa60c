drover_library(drover_ollama
  SOURCES embed_routes.cc generate_routes.cc keep_alive.cc line_writer.cc model_routes.cc ollama_dialect.cc
          store_dialect.cc
  PUBLIC drover_http PRIVATE drover_dialect_common drover_download)
