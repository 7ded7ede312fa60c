#pragma once

#include <set>

#include "tests/e2e/fixtures.h"
#include "tests/support/fake_hub.h"

namespace drover::test {

// A daemon with a mock hub, whose acme/tiny says "four" as Q4_K_M, and "eight" as Q8_0.
class WithStore : public testing::Test {
 protected:
  struct Result {
    int code;
    std::string out;
    std::string err;
  };

  void Launch(const std::string& config = DeviceConfig()) {
    daemon.reset();
    daemon = std::make_unique<Daemon>(
        dir, config, std::vector{"HF_ENDPOINT=" + hub.endpoint(), "FAULT_DIR=" + dir.path()});
    daemon->WaitUntilHealthy();
  }

  std::string Bytes(const TestModel& model) const { return ReadFile(model.Write(dir / "scratch")); }
  // `place` is "OWNER/REPO/QUANT".
  void Put(const std::string& place, const TestModel& model) const {
    const std::filesystem::path part =
        dir.Write(absl::StrCat("store/hf/", place, "/part"), Bytes(model));
    std::filesystem::rename(part, part.parent_path() / "m.gguf");
  }

  // `drover` in the script is the real one.
  Result Run(const std::string& script) const {
    Program program({"/bin/bash", "-c", script},
                    {"DROVER_SERVER=" + daemon->address(), "XDG_STATE_HOME=" + dir.path(),
                     "PATH=" BUILD_DIR "/bin:/usr/bin:/bin"});
    return {program.Wait().code, program.out(), program.err()};
  }

  // The reply, or the error's reason.
  std::string Answer(const std::string& model, const std::string& prompt = "hi") const {
    v1::StreamChatRequest request = Ask(prompt);
    request.set_model(model);
    const Streamed reply = Stream(daemon->client(), request);
    return reply.status.ok() ? reply.text : ReasonName(reply.status);
  }

  std::vector<std::string> ServedNames() const {
    std::vector<std::string> names;
    const v1::ListModelsResponse list = Must(daemon->client().ListModels());
    for (const v1::Model& model : list.models()) names.push_back(model.name());
    return names;
  }

  // The paths under a folder of `dir`, relative to it.
  std::set<std::string> FilesIn(const std::string& folder) const {
    std::set<std::string> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(dir / folder))
      files.insert(entry.path().lexically_relative(dir / folder));
    return files;
  }

  HttpClient Http() const { return HttpClient(daemon->http_address()); }

  TempDir dir;
  FakeHub hub{FakeHub::Files{{"tiny-Q4_K_M.gguf", Bytes(Says({"four"}))},
                             {"tiny-Q8_0.gguf", Bytes(Says({"eight"}))}}};
  std::unique_ptr<Daemon> daemon;
};

}  // namespace drover::test
