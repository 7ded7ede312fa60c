install(FILES drover.service drover.socket DESTINATION lib/systemd/system)
