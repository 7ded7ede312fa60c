find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Test time is spent in the product's code, and the tests compile twice as fast without
# optimization.
add_compile_options(-O0)
if(DROVER_SANITIZE)
  add_compile_definitions(DROVER_SANITIZED)
endif()
if(CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  # UBSan would double the time to compile the tests' own code. The product's libraries keep it.
  add_compile_options(-fno-sanitize=undefined)
endif()

set(DROVER_TEST_PYTHON python3 CACHE STRING "A Python with the packages of environment-test.yml, and trl")

add_subdirectory(support)

# drover_test(NAME SOURCES ... PRIVATE ... [LABEL ...]): the program NAME_test.
function(drover_test name)
  cmake_parse_arguments(ARG "" "LABEL" "SOURCES;PRIVATE" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${ARG_PRIVATE} test_support GTest::gmock_main)
  drover_expose_folder(${name}_test RECURSE)
  if(NOT ARG_LABEL)
    set(ARG_LABEL ${name})
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 600)
endfunction()

drover_test(basics
  SOURCES config/reference_test.cc config/settings_test.cc lib/process/child_test.cc lib/process/cpus_test.cc proto/frames_test.cc
          lib/text/text_test.cc
  PRIVATE drover_config drover_frames drover_text)
drover_test(prompt
  SOURCES daemon/chat/prompt/format_test.cc daemon/chat/jinja/template_test.cc daemon/chat/reply/pipeline_test.cc
          daemon/chat/json/json_test.cc daemon/chat/tools/reply_parser_test.cc
          daemon/chat/tools/reply_grammar_test.cc daemon/chat/grammar/validator_test.cc
  PRIVATE drover_prompt drover_text test_replies)
drover_test(supervisor
  SOURCES daemon/supervisor/host_test.cc daemon/supervisor/policies_test.cc
          daemon/supervisor/report_checker_test.cc daemon/supervisor/counters_test.cc
  PRIVATE drover_asio)
drover_test(pool
  SOURCES daemon/pool/placement_test.cc daemon/pool/poison_test.cc daemon/pool/pool_test.cc
          daemon/pool/residency_test.cc daemon/pool/fairness_test.cc daemon/pool/rollout_test.cc
          daemon/pool/checkpoints_test.cc daemon/pool/context_test.cc daemon/pool/simulation_test.cc
          daemon/pool/sim_process.cc daemon/pool/world.cc
  PRIVATE drover_pool)
drover_test(store SOURCES daemon/store/policies_test.cc daemon/store/store_test.cc PRIVATE drover_store)
drover_test(journal SOURCES daemon/journal/faulty_disk.cc daemon/journal/journal_test.cc
            PRIVATE drover_journal SQLite3::SQLite3)
drover_test(app SOURCES daemon/app/devices_test.cc PRIVATE drover_hardware drover_reloader)
drover_test(worker SOURCES daemon/chat/grammar/schema_test.cc worker/llama/draft_test.cc
            worker/llama/exactness_test.cc worker/import/import_test.cc worker/import/decoders_test.cc
            worker/import/roberta_test.cc
            worker/llama/lookahead_test.cc worker/llama/model_test.cc worker/llama/rewind_test.cc worker/llama/sampler_test.cc
            worker/llama/checkpoint_test.cc worker/llama/compaction_test.cc worker/llama/footprint_test.cc worker/llama/matcher_test.cc
            worker/llama/kv_cache_test.cc worker/llama/scoring_test.cc worker/llama/vision_test.cc
            worker/image/sandbox_test.cc
            PRIVATE drover_image_decoder drover_import drover_llama drover_pool drover_tools)
add_dependencies(worker_test drover-image)
drover_test(kernels
  SOURCES worker/kernels/attention_test.cc worker/kernels/graph_hook_test.cc worker/kernels/matmul_test.cc
          worker/kernels/rows_test.cc worker/kernels/team_test.cc
  PRIVATE drover_kernels)
drover_test(e2e
  SOURCES client/cli_test.cc e2e/api_test.cc e2e/faults_test.cc e2e/load_test.cc e2e/startup_test.cc
          e2e/supervision_test.cc e2e/turns_test.cc e2e/agents_test.cc e2e/isolation_test.cc e2e/model_files_test.cc
  PRIVATE drover_proto_standard drover_errors)

drover_test(apis
  SOURCES e2e/bridge_test.cc e2e/decide_test.cc e2e/encoders_test.cc e2e/http_test.cc e2e/fields_test.cc
          e2e/clients/clients_test.cc e2e/dialects/anthropic_test.cc e2e/dialects/echo_test.cc
          e2e/dialects/ollama_test.cc e2e/dialects/outcome.cc e2e/dialects/parity_test.cc
          e2e/dialects/responses_test.cc)
drover_test(page SOURCES e2e/page/monitoring_test.cc e2e/page/page_test.cc LABEL apis)
drover_test(stored SOURCES e2e/store/commands_test.cc e2e/store/defaults_test.cc e2e/store/serving_test.cc LABEL e2e)
drover_test(durable
  SOURCES e2e/durable/activation_test.cc e2e/durable/checkpoints_test.cc e2e/durable/continuation_test.cc
          e2e/durable/jobs_test.cc e2e/durable/responses_test.cc e2e/durable/restarts_test.cc
  PRIVATE drover_journal LABEL e2e)
drover_test(vision SOURCES e2e/vision/apis_test.cc e2e/vision/files_test.cc e2e/vision/promise_test.cc
  PRIVATE drover_download LABEL e2e)
drover_test(vendor
  SOURCES worker/external/devices_test.cc worker/external/runner_test.cc worker/external/scanner_test.cc worker/external/server_test.cc
  PRIVATE drover_config drover_hardware drover_external_stdio)
drover_test(ops SOURCES e2e/ops/reload_test.cc e2e/ops/runtime_test.cc e2e/ops/security_test.cc e2e/ops/service_test.cc
            e2e/ops/kernels_test.cc PRIVATE drover_hardware drover_kernels)
if(NOT DROVER_SANITIZE)
  drover_test(real_model SOURCES e2e/real_model_test.cc LABEL unsanitized)
  add_dependencies(real_model_test programs faulty-worker)
endif()
foreach(test durable_test journal_test store_test stored_test e2e_test apis_test page_test vendor_test ops_test vision_test)
  add_dependencies(${test} programs faulty-worker)
endforeach()

add_executable(drover-chaos e2e/chaos.cc e2e/daemon_chaos.cc)
drover_expose_folder(drover-chaos RECURSE)
target_link_libraries(drover-chaos PRIVATE test_support absl::flags_parse)
add_dependencies(drover-chaos programs)
add_test(NAME Chaos.Short COMMAND drover-chaos --kills=60 --stops=2 --daemon_faults=16 --model=)
set_tests_properties(Chaos.Short PROPERTIES TIMEOUT 600 LABELS chaos)

add_test(NAME Client.InstalledPackageBuildsAProgram
  COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DSOURCE=${PROJECT_SOURCE_DIR}/client/examples/cpp
          -DCOMPILER=${CMAKE_CXX_COMPILER} -DC_COMPILER=${CMAKE_C_COMPILER}
          -DGENERATOR=${CMAKE_GENERATOR} -DMAKE=${CMAKE_MAKE_PROGRAM}
          "-DPREFIXES=${CMAKE_PREFIX_PATH}" -P ${CMAKE_CURRENT_SOURCE_DIR}/client/package_test.cmake)
set_tests_properties(Client.InstalledPackageBuildsAProgram PROPERTIES TIMEOUT 600 LABELS unsanitized)
add_executable(example-chat ${PROJECT_SOURCE_DIR}/client/examples/cpp/chat.cc)
target_link_libraries(example-chat PRIVATE drover_client)
add_dependencies(ops_test example-chat)

add_test(NAME Images.DecodeAsInPillow
         COMMAND ${DROVER_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/worker/image/decoder_test.py $<TARGET_FILE:drover-image>)
set_tests_properties(Images.DecodeAsInPillow PROPERTIES TIMEOUT 600)

add_executable(divergence bench/reference/divergence.cc)
target_link_libraries(divergence PRIVATE drover_llama drover_process)

add_executable(render-templates daemon/chat/corpus/render_templates.cc)
target_link_libraries(render-templates PRIVATE drover_prompt)
add_test(NAME Templates.MatchJinja2OnTheCorpus
         COMMAND ${DROVER_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/daemon/chat/corpus/corpus_test.py
                 $<TARGET_FILE:render-templates>)
add_executable(template-model daemon/chat/corpus/template_model.cc)
target_link_libraries(template-model PRIVATE drover_prompt test_replies)
add_test(NAME Templates.BridgeOnTheCorpus
         COMMAND ${DROVER_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/daemon/chat/corpus/bridge_test.py
                 $<TARGET_FILE:template-model>)
add_test(NAME Templates.ReadTheirOwnReplies
         COMMAND ${DROVER_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/daemon/chat/corpus/reply_test.py
                 $<TARGET_FILE:template-model>)
set_tests_properties(Templates.MatchJinja2OnTheCorpus Templates.BridgeOnTheCorpus Templates.ReadTheirOwnReplies
                     PROPERTIES TIMEOUT 600 LABELS unsanitized)

add_library(fuzz_targets STATIC daemon/frontend/in_process_daemon.cc fuzz/daemon.cc fuzz/frames.cc fuzz/grammar.cc
            fuzz/model_files.cc fuzz/reply.cc fuzz/schema.cc fuzz/template.cc)
target_link_libraries(fuzz_targets
  PUBLIC drover_dialects absl::check PRIVATE drover_import drover_llama_base drover_llama_grammar spdlog::spdlog test_replies
          test_support)
drover_expose_folder(fuzz_targets RECURSE)
drover_test(in_process SOURCES daemon/frontend/responses_test.cc daemon/frontend/router_test.cc fuzz/corpus_test.cc
            daemon/frontend/browser_guard_test.cc PRIVATE fuzz_targets)

if(DROVER_SANITIZE)
  # No sanitized test runs these.
  set_target_properties(divergence render-templates template-model write-babbler PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# Only `./dev fuzz` builds it, with clang. The linters see it in any build.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/main.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
