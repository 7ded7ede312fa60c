cmake_minimum_required(VERSION 3.25)
project(DroverExample C CXX)

find_package(Drover REQUIRED)
add_executable(chat chat.cc)
target_link_libraries(chat PRIVATE Drover::client)
