drover_program(drover SOURCES chat.cc chat_flags.cc decide.cc files.cc interrupt.cc local.cc main.cc models.cc output.cc workers.cc
               PRIVATE drover_client drover_hardware drover_process drover_progress drover_text CLI11::CLI11)
drover_expose_folder(drover)
