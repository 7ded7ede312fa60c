drover_library(drover_prompt SOURCES bridge.cc conversation.cc flatten.cc format.cc template_traits.cc markers.cc
               PUBLIC drover_frames drover_jinja drover_tools PRIVATE drover_text)
