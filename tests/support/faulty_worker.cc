// A worker for tests: the real worker loop and the real engine, with fault injection.
//
// A keyword in a prompt selects a fault, which is injected at the reply's fifth token. Faults
// marked "once" leave a file in $FAULT_DIR, so that the next worker does not repeat them. Other
// files there are switches: `hold` pauses all replies once one has five tokens, `broken` makes the
// device fail to open, and `dying` makes it crash on every request. A pause creates `held`.
// If `hold` has a word, it applies only while a prompt with that word runs.
// `dies-restoring` makes it crash when it is given a checkpoint. Each call adds a line to `cached`,
// with the number of tokens that it did not have to prefill.
#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <thread>

#include "absl/strings/match.h"
#include "lib/errors/macros.h"
#include "proto/frames.h"
#include "proto/images.h"
#include "worker/llama/engine.h"
#include "worker/loop/one_off.h"
#include "worker/loop/serve.h"

namespace drover {
namespace {

constexpr int kFaultAt = 5;

std::filesystem::path FaultFile(std::string_view name) {
  const char* folder = std::getenv("FAULT_DIR");
  return std::filesystem::path(folder != nullptr ? folder : "/nonexistent") / name;
}

bool Once(std::string_view word) {
  return close(open(FaultFile(word).c_str(), O_CREAT | O_EXCL, 0600)) == 0;
}

bool IsHeld(const std::string& prompt) {
  std::ifstream file(FaultFile("hold"));
  std::string word;
  file >> word;
  return file.is_open() && absl::StrContains(prompt, word);
}

void WriteRaw(std::string_view bytes) {
  std::ignore = write(wire::kChannelFd, bytes.data(), bytes.size());
}

void WriteToken(uint64_t id, uint32_t sequence) {
  wire::Report report;
  report.set_id(id);
  report.set_sequence(sequence);
  report.mutable_progress()->add_tokens()->set_text("WRONG");
  std::string bytes;
  AppendFrame(report, bytes);
  WriteRaw(bytes);
}

[[noreturn]] void Crash() {
  std::cerr << "the driver is on fire\n";
  std::signal(SIGSEGV, SIG_DFL);
  std::raise(SIGSEGV);
  _exit(1);
}

[[noreturn]] void Hang() {
  while (true) pause();
}

void LeaveAnOrphan() {
  const pid_t orphan = fork();
  if (orphan == 0) {
    setsid();
    Hang();
  }
  std::ofstream(FaultFile("orphan")) << orphan;
}

class FaultyModel final : public EngineModel {
 public:
  explicit FaultyModel(std::unique_ptr<EngineModel> real) : real_(std::move(real)) {}

  wire::ModelDescription Describe() const override {
    wire::ModelDescription description = real_->Describe();
    description.set_can_resume(!std::filesystem::exists(FaultFile("no-resume")));
    return description;
  }

  bool IsExact() override { return real_->IsExact(); }

  absl::StatusOr<wire::TokenIds> Tokenize(const wire::Tokenize& call) const override {
    if (absl::StrContains(call.SerializeAsString(), "BAD_TEXT")) Crash();
    ASSIGN_OR_RETURN(wire::TokenIds ids, real_->Tokenize(call));
    if (absl::StrContains(call.SerializeAsString(), "BAD_ENDS") && Once("BAD_ENDS"))
      ids.set_ends(0, 1'000'000);
    return ids;
  }

  absl::StatusOr<std::string> Detokenize(const wire::Detokenize& call) const override {
    return real_->Detokenize(call);
  }

  absl::Status Probe() override {
    if (std::filesystem::remove(FaultFile("lost-device")))
      return absl::InternalError("the device is lost");
    return real_->Probe();
  }

  absl::Status Start(uint64_t id, const wire::Generate& call, SharedFd checkpoint) override {
    if (checkpoint && std::filesystem::exists(FaultFile("dies-restoring"))) Crash();
    wire::Detokenize ids;
    std::ranges::remove_copy_if(call.prompt(), RepeatedFieldBackInserter(ids.mutable_ids()),
                                IsImageId);
    ASSIGN_OR_RETURN(const std::string prompt, real_->Detokenize(ids));
    std::ofstream(FaultFile("started"), std::ios::app) << prompt << '\n';
    if (absl::StrContains(prompt, "REFUSED"))
      return absl::InternalError("no buffer for /opt/models/secret.gguf");
    calls_[id] = {prompt, call.reply_size()};
    return real_->Start(id, call, std::move(checkpoint));
  }

  absl::Status StartEncode(uint64_t id, const wire::Encode& call) override {
    std::ofstream(FaultFile("started"), std::ios::app) << "encode from " << call.done() << '\n';
    return real_->StartEncode(id, call);
  }

  void Cancel(uint64_t id) override {
    calls_.erase(id);
    real_->Cancel(id);
  }

  bool Busy() const override { return real_->Busy(); }

  absl::Status Step(bool others_waiting, std::vector<wire::Report>& reports) override {
    for (const auto& [id, call] : calls_) {
      if (absl::StrContains(call.prompt, "SLOW"))
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      if (call.tokens >= kFaultAt && IsHeld(call.prompt)) {
        std::ofstream(FaultFile("held"), std::ios::app).close();
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        return absl::OkStatus();
      }
      if (call.tokens == kFaultAt || call.leapt) Strike(id, call.prompt);
    }
    if (std::filesystem::exists(FaultFile("dying"))) Crash();
    if (++steps_ == kFaultAt && std::filesystem::remove(FaultFile("crash-at-step"))) Crash();
    RETURN_IF_ERROR(real_->Step(others_waiting, reports));
    for (const wire::Report& report : reports) {
      Call& call = calls_[report.id()];
      if (!std::exchange(call.reported, true))
        std::ofstream(FaultFile("cached"), std::ios::app) << report.progress().cached() << '\n';
      const int before = std::exchange(call.tokens, call.tokens + report.progress().tokens_size());
      call.leapt = before < kFaultAt && call.tokens > kFaultAt;
      if (report.last()) calls_.erase(last_ended_ = report.id());
    }
    return absl::OkStatus();
  }

  std::vector<CheckpointFile> TakeCheckpoints(bool unloading) override {
    return real_->TakeCheckpoints(unloading);
  }

 private:
  struct Call {
    std::string prompt;
    int tokens = 0;
    bool reported = false;
    bool leapt = false;  // Speculative decoding has just skipped over token kFaultAt.
  };

  void Strike(uint64_t id, const std::string& prompt) {
    const auto always = [&](std::string_view word) { return absl::StrContains(prompt, word); };
    const auto once = [&](std::string_view word) { return always(word) && Once(word); };
    if (always("NOISY")) {
      std::cout << "Hello! How can I help you today?\n" << std::string(100'000, 'x') << std::flush;
      if (last_ended_ != 0) WriteToken(last_ended_, 0);
    }
    if (once("ORPHAN")) LeaveAnOrphan();
    if (always("POISON") || once("CRASH")) Crash();
    if (always("TARPIT") || once("HANG")) Hang();
    if (once("FOREIGN")) WriteToken(id + 1'000'000, 0);
    if (once("GAP")) WriteToken(id, 1000);
    if (once("OVERSIZED")) WriteRaw("\xFF\xFF\xFF\x7F");
    if (once("GARBLED")) WriteRaw(std::string_view("\x03\0\0\0\xFF\xFF\xFF", 7));
    if (once("BLOAT")) ballast_.assign(size_t{600} << 20, 1);
  }

  std::unique_ptr<EngineModel> real_;
  std::map<uint64_t, Call> calls_;
  uint64_t last_ended_ = 0;
  int steps_ = 0;
  std::vector<char> ballast_;
};

class FaultyEngine final : public Engine {
 public:
  explicit FaultyEngine(std::unique_ptr<Engine> real) : real_(std::move(real)) {}

  std::string DescribeDevice() const override { return real_->DescribeDevice(); }

  std::string Kernels() const override { return real_->Kernels(); }

  absl::StatusOr<std::unique_ptr<EngineModel>> Load(const wire::Load& call) override {
    if (absl::StrContains(call.path(), "crashes-on-load")) Crash();
    if (absl::StrContains(call.path(), "hangs-on-load")) Hang();
    ASSIGN_OR_RETURN(std::unique_ptr<EngineModel> model, real_->Load(call));
    return std::make_unique<FaultyModel>(std::move(model));
  }

 private:
  std::unique_ptr<Engine> real_;
};

absl::StatusOr<std::unique_ptr<Engine>> OpenFaultyEngine(const wire::Setup& setup) {
  if (std::filesystem::exists(FaultFile("broken")))
    return absl::InternalError("the card does not answer");
  ASSIGN_OR_RETURN(std::unique_ptr<Engine> real, OpenLlamaEngine(setup));
  return std::make_unique<FaultyEngine>(std::move(real));
}

// Passes every file's inspection, so that tests reach the load, and lists no devices.
wire::OneOffReport PassEveryCheck(const wire::OneOffCommand& command,
                                  const OneOffProgress& /*progress*/) {
  wire::OneOffReport report;
  if (command.has_inspect()) report.mutable_footprint();
  if (command.has_list_backends()) report.mutable_backends();
  return report;
}

}  // namespace
}  // namespace drover

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "once") {
    drover::ServeOneOff(drover::wire::kChannelFd, drover::PassEveryCheck);
    return 0;
  }
  drover::Serve(drover::wire::kChannelFd, drover::OpenFaultyEngine);
}
