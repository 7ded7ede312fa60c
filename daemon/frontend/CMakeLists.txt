add_subdirectory(listener)
add_subdirectory(grpc)
add_subdirectory(http)
add_subdirectory(common)
add_subdirectory(openai)
add_subdirectory(responses)
add_subdirectory(anthropic)
add_subdirectory(ollama)
add_subdirectory(page)

drover_library(drover_dialects SOURCES dialects.cc
  PUBLIC drover_anthropic drover_ollama drover_openai drover_page drover_responses)
