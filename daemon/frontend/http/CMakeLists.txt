drover_library(drover_http
  SOURCES body_field.cc browser_guard.cc connection.cc exchange.cc responder.cc route_context.cc router.cc server.cc
  PUBLIC drover_listener drover_service PRIVATE drover_text Boost::headers spdlog::spdlog Threads::Threads)
