drover_library(test_support SOURCES cutting_proxy.cc daemon.cc fake_hub.cc files.cc http.cc images.cc models.cc repositories.cc
  PUBLIC drover_client drover_process GTest::gmock absl::strings nlohmann_json::nlohmann_json
  PRIVATE llama PNG::PNG OpenSSL::Crypto Threads::Threads)
target_compile_definitions(test_support PUBLIC
  SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}" TEST_PYTHON="${DROVER_TEST_PYTHON}"
  LLAMA_LIB_DIR="${LLAMA_LIB_DIR}")

add_executable(faulty-worker faulty_worker.cc)
target_link_libraries(faulty-worker PRIVATE drover_llama)
set_target_properties(faulty-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# The engine looks for the decoder beside its own program, which here is a test or the faulty worker.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
file(CREATE_LINK ../bin/drover-image ${PROJECT_BINARY_DIR}/tests/drover-image SYMBOLIC)

add_executable(write-babbler write_babbler.cc)
target_link_libraries(write-babbler PRIVATE test_support)
set_target_properties(write-babbler PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

drover_library(test_replies SOURCES replies.cc PUBLIC drover_llama_grammar drover_reply PRIVATE absl::check)
