drover_library(drover_metrics SOURCES metrics.cc PUBLIC drover_pool PRIVATE prometheus-cpp::core)
