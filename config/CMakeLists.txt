drover_library(drover_config
  SOURCES address.cc flags.cc model_section.cc placement.cc print.cc profile.cc reference.cc sampling.cc
          settings.cc table_reader.cc toml_file.cc toml_text.cc units.cc
  PUBLIC drover_frames drover_errors drover_proto_api
  PRIVATE drover_text CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)

# The shipped profiles are compiled into the programs. The installed copies are only examples.
file(GLOB profiles CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/profiles profiles/*/*.toml)
foreach(profile IN LISTS profiles)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profiles/${profile})
  file(READ profiles/${profile} text)
  string(REPLACE ".toml" "" name ${profile})
  string(APPEND entries "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT shipped_profiles.inc CONTENT "@entries@" @ONLY)
target_include_directories(drover_config PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

install(FILES drover.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/drover)
install(DIRECTORY profiles DESTINATION ${CMAKE_INSTALL_DATADIR}/drover)
