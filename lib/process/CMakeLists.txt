drover_library(drover_process SOURCES child.cc cpus.cc proc.cc run.cc PUBLIC drover_errors
  PRIVATE Threads::Threads)
