drover_library(drover_chat SOURCES format.cc markers.cc PUBLIC drover_frames drover_jinja PRIVATE drover_text)
