drover_library(drover_tools
  SOURCES call_reader.cc call_writer.cc literal_reader.cc reply_grammar.cc reply_parser.cc reply_syntax.cc
          text_pattern.cc tool.cc
  PUBLIC drover_grammar drover_jinja drover_proto_api PRIVATE drover_text)
