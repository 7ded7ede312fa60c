drover_library(drover_http SOURCES connection.cc exchange.cc server.cc
  PUBLIC drover_listener PRIVATE drover_text Boost::headers spdlog::spdlog Threads::Threads)
