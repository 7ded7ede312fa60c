add_subdirectory(listener)
add_subdirectory(grpc)
add_subdirectory(http)
add_subdirectory(openai)
