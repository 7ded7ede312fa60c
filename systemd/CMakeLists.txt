install(FILES drover.service DESTINATION lib/systemd/system)
