drover_library(drover_external SOURCES driver_threads.cc driver.cc engine.cc job.cc pattern.cc process_group.cc
  PUBLIC drover_loop drover_process absl::synchronization PRIVATE drover_text)

add_subdirectory(stdio)
add_subdirectory(http)
add_subdirectory(doctor)
