drover_program(drover
  SOURCES bench.cc chat.cc chat_flags.cc command_line.cc decide.cc files.cc interrupt.cc line_editor.cc local.cc
          main.cc models.cc output.cc prompt.cc render.cc runtime.cc store.cc top.cc workers.cc
  PRIVATE drover_client drover_config drover_download drover_runtime drover_text CLI11::CLI11 ${EDIT_LIBRARY})
drover_expose_folder(drover)

add_subdirectory(runtime)
