drover_library(drover_openai
  SOURCES chat_request.cc choice_writer.cc decide_route.cc embed_routes.cc generate_routes.cc openai_dialect.cc
          status_routes.cc text_logprobs.cc token_routes.cc
  PUBLIC drover_http PRIVATE drover_dialect_common drover_text)
