add_subdirectory(loop)
add_subdirectory(llama)
add_subdirectory(import)

drover_program(drover-worker SOURCES main.cc PRIVATE drover_import drover_llama drover_loop)
