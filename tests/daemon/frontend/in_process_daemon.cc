#include "tests/daemon/frontend/in_process_daemon.h"

#include <spdlog/spdlog.h>

#include "absl/log/check.h"
#include "tests/support/models.h"

namespace drover::test {
namespace {

constexpr int kStartId = 256;
constexpr int kStopId = 257;
constexpr int kReplyTokens = 3;

Settings SettingsWith(const std::vector<std::string>& models) {
  Settings settings;
  settings.devices.push_back({.name = "d"});
  for (const std::string& name : models)
    settings.models.push_back({.name = name, .source = name, .devices = {"d"}});
  return settings;
}

wire::ModelDescription DescriptionOf(const std::string& name) {
  wire::ModelDescription model;
  model.set_context(512);
  if (name == "text") {
    model.set_input(wire::INPUT_BODY);
    return model;
  }
  model.set_can_resume(true);
  model.set_vocabulary_size(kStopId + 1);
  for (const auto& [id, text] : {std::pair(kStartId, "<|im_start|>"), {kStopId, "<|im_end|>"}}) {
    wire::Marker& marker = *model.add_markers();
    marker.set_id(id);
    marker.set_text(text);
    marker.set_control(true);
  }
  model.add_end_ids(kStopId);
  if (name == "chat") {
    model.set_chat_template(kChatMl);
    return model;
  }
  model.set_output(name == "embed"    ? wire::OUTPUT_EMBEDDING
                   : name == "rerank" ? wire::OUTPUT_SCORE
                                      : wire::OUTPUT_LABELS);
  model.set_width(name == "rerank" ? 1 : 2);
  for (const char* label : {"BAD", "GOOD"}) {
    if (name == "labels") model.add_labels(label);
  }
  return model;
}

wire::TokenIds TokenizeBytes(const wire::Tokenize& call) {
  wire::TokenIds out;
  for (const wire::Piece& piece : call.pieces()) {
    if (piece.has_id()) out.add_ids(piece.id());
    for (const unsigned char byte : piece.text() + piece.continued_text() + piece.marked_text())
      out.add_ids(byte);
    out.add_ends(out.ids_size());
  }
  for (const int32_t id : out.ids()) {
    if (call.want_pieces()) out.add_pieces(std::string(1, static_cast<char>(id)));
  }
  return out;
}

}  // namespace

class InProcessDaemon::MockWorker final : public HostProcess {
 public:
  MockWorker(InProcessDaemon& daemon, ProcessListener& listener)
      : daemon_(daemon), listener_(listener) {}

  int pid() const override { return 1; }
  uint64_t MemoryBytes() const override { return 0; }
  std::vector<std::string> StderrTail() const override { return {}; }

  void SetLogAll(bool /*all*/) override {}

  void Kill(absl::Duration /*grace*/) override {
    alive_.reset();
    daemon_.Post([&listener = listener_] { listener.OnGone({}); });
  }

  SharedFd TakeSealedFile(uint64_t /*bytes*/) override { return nullptr; }

  void Send(const wire::Command& command, SharedFd /*file*/) override {
    if (command.has_cancel()) return;
    if (command.has_generate()) return Generate(command);
    wire::Report report;
    report.set_id(command.id());
    report.set_last(!command.has_setup());
    if (command.has_setup()) {
      report.mutable_hello()->set_version(wire::kVersion);
      Deliver(report);
      report.set_opened("mock");
    }
    if (command.has_load()) *report.mutable_loaded() = DescriptionOf(command.model());
    if (command.has_probe()) report.mutable_probed();
    if (command.has_tokenize()) *report.mutable_tokenized() = TokenizeBytes(command.tokenize());
    if (command.has_detokenize())
      report.set_detokenized(std::string(command.detokenize().ids_size(), 'a'));
    for (int i = command.encode().done(); i < command.encode().sequences_size(); ++i)
      report.mutable_progress()->add_vectors()->mutable_values()->resize(
          DescriptionOf(command.model()).width(), 1);
    Deliver(report);
  }

 private:
  void Generate(const wire::Command& command) {
    const wire::Plan& plan = command.generate().plan();
    const bool has_ids = command.model() != "text";
    wire::Report report;
    report.set_id(command.id());
    int scored = command.generate().scored();
    for (int count = command.generate().reply_size() + 1; !report.last(); ++count) {
      const bool end = count >= kReplyTokens;
      report.clear_progress();
      for (; plan.prompt_logprobs() && scored < command.generate().prompt_size(); ++scored)
        report.mutable_progress()->add_scored()->set_text("a");
      wire::Token& token = *report.mutable_progress()->add_tokens();
      token.set_id(has_ids ? (end ? kStopId : 'a') : (end ? wire::kEndId : wire::kTextId));
      token.set_text(end ? "" : "a");
      for (int i = 0; i < std::max(plan.top_logprobs(), plan.scored_ids_size()); ++i)
        token.add_top();
      report.set_last(end || count == plan.max_tokens());
      Deliver(report);
      report.set_sequence(report.sequence() + 1);
    }
  }

  void Deliver(wire::Report report) {
    daemon_.tamper(report);
    daemon_.Post(
        [alive = std::weak_ptr(alive_), &listener = listener_, report = std::move(report)] {
          if (!alive.expired()) listener.OnReport(report);
        });
  }

  InProcessDaemon& daemon_;
  ProcessListener& listener_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

InProcessDaemon::InProcessDaemon(const std::vector<std::string>& models, const Dialect* dialect)
    : settings_(SettingsWith(models)),
      pool_(settings_, *this, {[](const v1::Event&) {}, [] {}}),
      router_(service_, auth_, dialects_.List(dialect)) {
  spdlog::set_level(spdlog::level::off);
  for (const std::string& name : models) pool_.SetModelFile(name, ModelFile{name});
}

absl::StatusOr<std::unique_ptr<HostProcess>> InProcessDaemon::StartWorker(
    const DeviceSettings& /*device*/, ProcessListener& listener) {
  return std::make_unique<MockWorker>(*this, listener);
}

HttpResponse InProcessDaemon::Send(const std::string& method, const std::string& path,
                                   const std::string& body) {
  HttpRequest request{.method = method, .path = path, .body = body, .id = "r"};
  if (std::optional<HttpResponse> refusal = router_.OnHeaders(request)) return *refusal;
  const auto exchange = std::make_shared<HttpExchange>(SIZE_MAX, [] {});
  router_.Handle(std::move(request), exchange);
  HttpResponse response;
  // The clock moves only when nothing else can happen, so the mock needs no heartbeats.
  for (const absl::Time end = now_ + absl::Hours(1);;) {
    absl::Time wake = pool_.Advance();
    for (; !tasks_.empty(); wake = pool_.Advance()) {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      task();
    }
    HttpExchange::Output output = exchange->Take();
    if (output.start) response = *std::move(output.start);
    response.body += output.bytes;
    if (output.ended) return response;
    now_ = wake;
    CHECK(now_ < end) << "the request never ended";
  }
}

}  // namespace drover::test
