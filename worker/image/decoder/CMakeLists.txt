drover_library(drover_image_decoder SOURCES answer.cc canvas.cc gif.cc jpeg.cc png.cc resize.cc sandbox.cc webp.cc
  PUBLIC drover_frames
  PRIVATE drover_process GIF::GIF JPEG::JPEG PNG::PNG ${EXIF_LIBRARY} ${WEBP_DEMUX_LIBRARY} ${WEBP_LIBRARY}
          ${ZIMG_LIBRARY})
drover_program(drover-image SOURCES main.cc PRIVATE drover_image_decoder)

if(DROVER_SANITIZE)
  # UBSan's check of virtual calls opens a pipe, which the sandbox denies.
  foreach(target drover-image drover_image_decoder drover_frames)
    target_compile_options(${target} PRIVATE -fno-sanitize=vptr)
  endforeach()
endif()
