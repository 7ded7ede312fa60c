drover_library(drover_dialect_common
  SOURCES block_writer.cc images.cc messages.cc reply_json.cc reply_relay.cc response_format.cc sampling.cc tools.cc
          unserved_fields.cc
  PUBLIC drover_http PRIVATE drover_text)
