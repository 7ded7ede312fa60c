drover_library(drover_reply SOURCES call_assembler.cc pipeline.cc role_trimmer.cc stop_matcher.cc utf8_stream.cc
               PUBLIC drover_frames drover_text drover_tools)
