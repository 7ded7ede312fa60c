drover_library(drover_text SOURCES display.cc gguf_names.cc nearest.cc percent.cc reasoning.cc table.cc utf8.cc PUBLIC absl::strings absl::time
               absl::str_format)
