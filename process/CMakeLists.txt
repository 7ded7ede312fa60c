drover_library(drover_process SOURCES child.cc cpus.cc proc.cc run.cc PUBLIC drover_status
  PRIVATE Threads::Threads)
