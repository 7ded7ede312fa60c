// Runs the makers' Python clients, each given only the daemon's address.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class OfficialClient : public Served, public testing::WithParamInterface<const char*> {};

TEST_P(OfficialClient, WorksUnchanged) {
  TestModel caller =
      Says({"<think>", "Hm.", "</think>", "Sure",
            R"(<tool_call>{"name": "get", "arguments": {"city": "Köln"}}</tool_call>)",
            R"(<tool_call>{"name": "get", "arguments": {"city": "Oslo"}}</tool_call>)"});
  caller.chat_template = ToolTemplate(kHermesCall) + "{{ '<think></think>' if never }}";
  // The agent answers once both results have reached it, and until then calls again.
  TestModel agent = caller;
  agent.chat_template +=
      "{{ '!' if messages[-2:]|map(attribute='content')|join(',') == 'Sun in Köln,Sun in Oslo' }}";
  agent.script.insert(agent.script.end(),
                      {{"<0x21>", "Sunny"}, {"Sunny", " twice"}, {" twice", "<|im_end|>"}});
  Launch(DeviceConfig() + DeviceConfig("off") +
         ModelConfig(caller.Write(dir / "caller.gguf"), "devices = ['cpu0']") +
         ModelConfig(agent.Write(dir / "agent.gguf"), "devices = ['cpu0']") +
         ModelConfig(Babbler().Write(dir / "babbler.gguf"), "devices = ['cpu0']\ncontext = 64") +
         ModelConfig(dir / "babbler.gguf", "name = 'down'\ndevices = ['off']") +
         BertConfig("embedder", BertKind::kEmbedder, "devices = ['cpu0']"));
  daemon().WaitUntilHealthy();
  v1::DrainWorkerRequest drain;
  drain.set_device("off");
  Must(client().DrainWorker(drain));
  const std::string url = "http://" + daemon().http_address();
  Program python(
      {TEST_PYTHON, "-B", absl::StrCat(SOURCE_DIR "/tests/e2e/clients/", GetParam(), "_test.py")},
      {"OPENAI_BASE_URL=" + url + "/v1", "ANTHROPIC_BASE_URL=" + url, "OLLAMA_HOST=" + url,
       "OPENAI_API_KEY=unused", "ANTHROPIC_API_KEY=unused", "OPENAI_AGENTS_DISABLE_TRACING=1",
       "NO_PROXY=127.0.0.1"});
  EXPECT_TRUE(python.Wait().ok()) << python.err();
}

INSTANTIATE_TEST_SUITE_P(Python, OfficialClient,
                         testing::Values("openai", "responses", "agents", "anthropic", "ollama"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace drover::test
