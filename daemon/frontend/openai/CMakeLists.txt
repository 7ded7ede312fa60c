drover_library(drover_openai
  SOURCES api.cc browser_guard.cc call.cc chat_request.cc decide_route.cc embed_routes.cc errors.cc fields.cc
          generate_routes.cc reply_writer.cc status_routes.cc token_routes.cc
  PUBLIC drover_http drover_service PRIVATE drover_text)
