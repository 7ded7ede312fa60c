drover_library(drover_process SOURCES child.cc cpus.cc fd_passing.cc launch.cc one_off.cc output_pump.cc proc.cc run.cc signal_stack.cc
  PUBLIC drover_errors drover_frames PRIVATE drover_text Boost::process Threads::Threads)
# Asio's fork hooks take locks in the child, which can deadlock beside gRPC's threads.
target_compile_definitions(drover_process PRIVATE BOOST_PROCESS_V2_DISABLE_NOTIFY_FORK)
