drover_library(drover_http SOURCES connection.cc exchange.cc server.cc
  PUBLIC drover_config PRIVATE drover_door drover_text Boost::headers spdlog::spdlog Threads::Threads)
