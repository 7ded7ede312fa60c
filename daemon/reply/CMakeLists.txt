drover_library(drover_reply SOURCES pipeline.cc stop_matcher.cc utf8_stream.cc PUBLIC drover_frames PRIVATE drover_text)
