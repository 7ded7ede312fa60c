drover_library(drover_process SOURCES child.cc cpus.cc proc.cc run.cc PUBLIC drover_status
               PRIVATE Boost::process Threads::Threads)
# Otherwise a forked child takes Asio's locks, which another thread may have held at the fork.
target_compile_definitions(drover_process PRIVATE BOOST_PROCESS_V2_DISABLE_NOTIFY_FORK)
