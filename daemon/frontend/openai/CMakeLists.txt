drover_library(drover_openai
  SOURCES chat_request.cc decide_route.cc embed_routes.cc generate_routes.cc openai_dialect.cc reply_writer.cc
          response_format.cc status_routes.cc token_routes.cc unserved_fields.cc
  PUBLIC drover_http PRIVATE drover_text)
