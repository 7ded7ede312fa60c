add_subdirectory(loop)
add_subdirectory(llama)
add_subdirectory(import)
add_subdirectory(vendor)
add_subdirectory(runner)
add_subdirectory(server)
add_subdirectory(doctor)

drover_program(drover-worker SOURCES main.cc
  PRIVATE drover_doctor drover_import drover_llama drover_runner drover_server)
