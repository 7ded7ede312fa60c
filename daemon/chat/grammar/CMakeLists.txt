drover_library(drover_grammar SOURCES grammar.cc keywords.cc numbers.cc pattern.cc schema.cc strings.cc
               PUBLIC drover_json PRIVATE drover_text absl::int128)
