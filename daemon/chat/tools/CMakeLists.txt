drover_library(drover_tools SOURCES call_grammar.cc call_parser.cc call_syntax.cc tool.cc
               PUBLIC drover_grammar drover_proto_api PRIVATE drover_text)
