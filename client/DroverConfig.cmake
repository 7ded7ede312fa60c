# Gives Drover::client, the client library, and Drover::api, the generated gRPC stubs.
include(CMakeFindDependencyMacro)
find_dependency(absl CONFIG)
find_dependency(Protobuf CONFIG)
find_dependency(gRPC CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/DroverTargets.cmake)
