drover_library(drover_config
  SOURCES address.cc flags.cc reference.cc settings.cc table_reader.cc toml_file.cc units.cc
  PUBLIC drover_status PRIVATE drover_text CLI11::CLI11 tomlplusplus::tomlplusplus)
install(FILES drover.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/drover)
