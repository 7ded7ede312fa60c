#pragma once

#include "lib/download/files.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {

// A daemon with the faulty worker and the model "m", which can be restarted at its addresses.
class Durable : public testing::Test {
 protected:
  // `sections` come before the device's.
  void Serve(const TestModel& model, const std::string& sections = "",
             const std::string& model_keys = "") {
    config = absl::StrCat("worker_program = '", kFaultyWorker, "'\n", sections, "\n",
                          DeviceConfig(), ModelConfig(model.Write(dir / "m.gguf"), model_keys));
    Start();
  }

  void Start() {
    running.reset();
    running = std::make_unique<Daemon>(dir, config, environment, launch);
    running->WaitUntilHealthy();
  }
  void End(int signal) {
    const DaemonLaunch same = running->End(signal);
    launch.grpc = same.grpc;
    launch.http = same.http;
  }
  void Restart(int signal) {
    End(signal);
    Start();
  }

  // A copy, which outlives a restart.
  Client client() const { return running->client(); }
  HttpClient Http() const { return HttpClient(running->http_address()); }
  std::filesystem::path Private(std::string_view name) const {
    return PrivateFolder::PathOf(dir / "store", name);
  }

  // When one reply reaches its fifth token, all of them pause until Release().
  void Hold() const { dir.Write("hold", ""); }
  void AwaitHeld() const {
    std::filesystem::remove(dir / "held");
    WaitUntil("a reply is held", [&] { return std::filesystem::exists(dir / "held"); });
  }
  void Release() const { std::filesystem::remove(dir / "hold"); }

  std::string Submit(const v1::StreamChatRequest& request) const {
    v1::SubmitJobRequest submit;
    *submit.mutable_chat() = Whole(request);
    submit.mutable_chat()->DiscardUnknownFields();
    return Must(client().SubmitJob(submit)).job().id();
  }
  v1::GetJobResponse Job(const std::string& id) const {
    return Must(client().GetJob(Naming<v1::GetJobRequest>(id)));
  }
  v1::GetJobResponse AwaitEnd(const std::string& id) const {
    WaitUntil("the job has ended", [&] { return Job(id).job().has_end_time(); });
    return Job(id);
  }
  void AwaitParts(const std::string& id) const {
    WaitUntil("the job has output", [&] { return Job(id).job().parts() > 0; });
  }

  template <typename Request>
  static Request Naming(const std::string& id) {
    Request request;
    request.set_id(id);
    return request;
  }

  TempDir dir;
  std::string config;
  std::vector<std::string> environment = {"FAULT_DIR=" + dir.path()};
  DaemonLaunch launch = Restartable();
  std::unique_ptr<Daemon> running;
};

// Reasons, answers, and calls a tool twice.
inline TestModel ReasoningCaller() {
  TestModel model = Says(
      {"<think>", "H", "m", ".", "</think>", "Su", "re", "<tool_call>", R"({"name": "get", "argu)",
       R"(ments": {"city": "K)", "<0xC3>", "<0xB6>", R"(ln"}}</tool_call>)",
       R"(<tool_call>{"name": "get", "arguments": {"city": "Oslo"}}</tool_call>)"});
  model.chat_template = ToolTemplate(kHermesCall) + "{{ '<think></think>' if never }}";
  return model;
}

}  // namespace drover::test
