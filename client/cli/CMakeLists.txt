drover_program(drover
  SOURCES bench.cc chat.cc chat_flags.cc command_line.cc decide.cc files.cc interrupt.cc local.cc main.cc
          models.cc output.cc runtime.cc workers.cc
  PRIVATE drover_client drover_config drover_download drover_runtime drover_text CLI11::CLI11)
drover_expose_folder(drover)

add_subdirectory(runtime)
