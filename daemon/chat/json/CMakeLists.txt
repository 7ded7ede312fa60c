drover_library(drover_json SOURCES json.cc PUBLIC drover_errors nlohmann_json::nlohmann_json PRIVATE drover_text)
