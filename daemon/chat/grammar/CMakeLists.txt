drover_library(drover_grammar
  SOURCES formats.cc grammar.cc keywords.cc members.cc notation.cc numbers.cc pattern.cc property.cc regex.cc
          resolver.cc schema.cc strings.cc validator.cc
  PUBLIC drover_json PRIVATE drover_text absl::int128 ${PCRE2_LIBRARY})
