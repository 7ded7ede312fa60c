drover_library(drover_image SOURCES decode.cc PUBLIC drover_frames absl::time PRIVATE drover_loop drover_process drover_text)

add_subdirectory(decoder)
