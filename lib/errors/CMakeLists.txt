drover_library(drover_errors SOURCES failure.cc PUBLIC absl::status absl::statusor absl::strings
               absl::time absl::cord)
