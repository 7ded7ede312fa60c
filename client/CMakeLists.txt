add_library(drover_client STATIC client.cc errors.cc reconnector.cc)
target_compile_features(drover_client PUBLIC cxx_std_20)
target_include_directories(drover_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(drover_client PUBLIC drover_proto_api absl::status absl::statusor absl::cord absl::strings absl::time)
set_target_properties(drover_client PROPERTIES EXPORT_NAME client)
set_target_properties(drover_proto_api PROPERTIES EXPORT_NAME api)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Drover)
write_basic_package_version_file(DroverConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS drover_client drover_proto_api EXPORT DroverTargets)
install(EXPORT DroverTargets NAMESPACE Drover:: DESTINATION ${package_dir})
install(FILES DroverConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/DroverConfigVersion.cmake DESTINATION ${package_dir})
install(DIRECTORY include/drover TYPE INCLUDE)

add_subdirectory(cli)
