drover_library(drover_prompt
  SOURCES bridge.cc call_probe.cc conversation.cc flatten.cc format.cc format_probe.cc history.cc
          image_marks.cc markers.cc template_traits.cc transcript.cc
  PUBLIC drover_frames drover_jinja drover_tools PRIVATE drover_text)
