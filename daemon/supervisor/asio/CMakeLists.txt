drover_library(drover_asio SOURCES channel.cc event_loop.cc task_pool.cc timer_thread.cc worker_process.cc PUBLIC drover_supervisor
               PRIVATE drover_hardware drover_text Boost::headers spdlog::spdlog Threads::Threads)
