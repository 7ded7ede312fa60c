drover_library(drover_jinja
  SOURCES budget.cc expression_parser.cc filters.cc format.cc globals.cc interpreter.cc lexer.cc
          list_filters.cc methods.cc operators.cc parser.cc predicates.cc print.cc strings.cc
          template.cc text.cc value.cc
  PUBLIC drover_errors PRIVATE drover_text)
set_target_properties(drover_jinja PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
