install(FILES drover.service drover.socket DESTINATION lib/systemd/system)
install(PROGRAMS drover-generator DESTINATION lib/systemd/system-generators)
