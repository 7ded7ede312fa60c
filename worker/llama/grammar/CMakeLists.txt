drover_library(drover_llama_grammar SOURCES automaton.cc call_stacks.cc gbnf.cc matcher.cc
  PUBLIC drover_errors absl::flat_hash_map absl::flat_hash_set absl::node_hash_map PRIVATE drover_text)
