drover_library(drover_json SOURCES json.cc PUBLIC drover_status nlohmann_json::nlohmann_json PRIVATE drover_text)
