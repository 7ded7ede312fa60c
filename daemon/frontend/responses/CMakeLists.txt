drover_library(drover_responses
  SOURCES background_response.cc background_routes.cc input_items.cc response_request.cc response_store.cc response_tools.cc response_writer.cc
          responses_dialect.cc
  PUBLIC drover_background drover_http PRIVATE drover_dialect_common drover_openai drover_text)
