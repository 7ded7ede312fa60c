// /v1/chat/completions and /v1/completions. Each choice runs as a separate request.
#include <atomic>
#include <set>
#include "daemon/frontend/openai/chat_request.h"
#include "daemon/frontend/openai/reply_writer.h"
#include "daemon/frontend/openai/routes.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/process/mutex.h"

namespace drover {
namespace {

constexpr int kMaxChoicesInAll = 128;

// Collects the replies of one response. Nothing is written before the first token or keep-alive, so
// that an earlier failure can still set the HTTP status. The first failure cancels all the choices.
class Choices : public std::enable_shared_from_this<Choices> {
 public:
  Choices(const RouteContext& call, ReplyWriter::Shape shape)
      : tasks_(call.service().tasks),
        responder_(call.responder()),
        stream_(shape.stream),
        writer_(std::move(shape)),
        whole_(writer_.choices()),
        open_(writer_.choices()) {}

  void Start(const ServiceContext& service, size_t index, GenerateRequest request) {
    ReplySink sink{.on_end = [self = shared_from_this(), index](
                                 Delta rest, const absl::StatusOr<v1::Finish>& finish) {
      self->OnEnd(index, std::move(rest), finish);
    }};
    if (stream_) {
      sink.on_delta = [self = shared_from_this(), index](const Delta& delta) {
        return self->OnDelta(index, delta);
      };
      sink.on_accepted = [self = shared_from_this(), index] { self->OnAccepted(index); };
      sink.on_silence = [self = shared_from_this()] { self->KeepAlive(); };
    }
    const CancelHandle cancel = Generate(service, std::move(request), std::move(sink));
    responder_.OnDisconnect(cancel);
    const MutexLock lock(mutex_);
    cancels_.push_back(cancel);
    if (failed_) cancel();
  }

 private:
  // One prompt may be rejected as too long after another's reply has begun, so events are held back
  // until every choice has been accepted.
  void OnAccepted(size_t index) {
    const MutexLock lock(mutex_);
    if (accepted_.insert(index).second && accepted_.size() == writer_.choices()) Send("");
  }

  bool Send(std::string_view events) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    held_ += events;
    if (failed_ || accepted_.size() < writer_.choices() || held_.empty()) return true;
    streaming_ = true;
    return responder_.Stream(std::exchange(held_, {}), /*last=*/open_ == 0);
  }

  // An SSE comment, which clients skip.
  void KeepAlive() {
    const MutexLock lock(mutex_);
    if (held_.empty()) Send(": keep-alive\n\n");
  }

  bool OnDelta(size_t index, const Delta& delta) {
    const MutexLock lock(mutex_);
    return Send(writer_.Events(index, delta, nullptr));
  }

  void OnEnd(size_t index, Delta rest, const absl::StatusOr<v1::Finish>& finish) {
    const MutexLock lock(mutex_);
    if (failed_) return;
    if (!finish.ok()) return Fail(finish.status());
    --open_;
    if (stream_) {
      const std::string events = writer_.Events(index, rest, &*finish);
      Send(open_ == 0 ? events + writer_.LastEvents() : events);
      return;
    }
    whole_[index] = {std::move(rest), *finish};
    if (open_ > 0) return;
    tasks_.Post([this, self = shared_from_this()] {
      const MutexLock inner(mutex_);
      for (size_t i = 0; i < whole_.size(); ++i)
        writer_.AddChoice(i, whole_[i].first, whole_[i].second);
      responder_.Reply({.body = writer_.Whole()});
    });
  }

  void Fail(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    failed_ = true;
    if (streaming_) {
      responder_.FailStream(status);
    } else {
      responder_.Fail(status);
    }
    for (const CancelHandle& cancel : cancels_) cancel();
  }

  Executor& tasks_;
  const Responder responder_;
  const bool stream_;
  Mutex mutex_;
  ReplyWriter writer_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::pair<Delta, v1::Finish>> whole_ ABSL_GUARDED_BY(mutex_);
  std::vector<CancelHandle> cancels_ ABSL_GUARDED_BY(mutex_);
  size_t open_ ABSL_GUARDED_BY(mutex_);
  std::set<size_t> accepted_ ABSL_GUARDED_BY(mutex_);
  std::string held_ ABSL_GUARDED_BY(mutex_);
  bool streaming_ ABSL_GUARDED_BY(mutex_) = false;
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
};

// Bounds the memory used by copies of the request: each choice copies the shared settings, and each
// prompt is copied `n` times.
absl::Status CheckCopies(const RouteContext& call, const v1::ChatRequest& shared, size_t choices,
                         size_t n) {
  if (choices > kMaxChoicesInAll)
    return BadParam("prompt", "and n ask for ", choices, " choices, and the limit is ",
                    kMaxChoicesInAll);
  const uint64_t most = call.service().settings.Get()->limits.request_size * 4;
  if (std::max(shared.ByteSizeLong() * choices, call.request().body.size() * n) <= most)
    return absl::OkStatus();
  return BadParam("n", "and the prompts make ", choices,
                  " copies of the request, which may take at most ", most, " bytes");
}

absl::Status CheckLogprobsFit(const v1::Sampling& sampling, size_t choices) {
  constexpr int64_t kMaxEntries = 400'000;
  const int64_t tokens = sampling.has_max_tokens() ? std::min(sampling.max_tokens(), 4096) : 4096;
  const bool wanted = sampling.logprobs() || sampling.top_logprobs() > 0;
  if (!wanted ||
      static_cast<int64_t>(choices) * tokens * (std::min(sampling.top_logprobs(), 20) + 1) <=
          kMaxEntries)
    return absl::OkStatus();
  return BadParam("logprobs", "of all choices could come to more than ", kMaxEntries,
                  " entries; stream them, or lower n or max_tokens");
}

// `requests` has one entry for each prompt.
absl::Status StartChoices(RouteContext& call, const std::vector<GenerateRequest>& requests,
                          ReplyWriter::Shape shape) {
  const BodyField body = call.body();
  shape.stream = body["stream"].Bool().value_or(false);
  shape.stream_usage =
      shape.stream && body["stream_options"]["include_usage"].Bool().value_or(false);
  const int n = shape.choices_per_prompt = body["n"].Int().value_or(1);
  if (n < 1 || n > kMaxChoicesInAll)
    body["n"].Expected(absl::StrCat("from 1 to ", kMaxChoicesInAll));
  if (body["best_of"].Int() > n) body["best_of"].Fail("is not served; ask for that many with n");
  RETURN_IF_ERROR(call.error());
  shape.ignored = call.Ignored();
  const size_t count = requests.size() * n;
  const v1::ChatRequest& first = requests[0].chat;
  RETURN_IF_ERROR(CheckCopies(call, first, count, n));
  if (!shape.stream) RETURN_IF_ERROR(CheckLogprobsFit(first.sampling(), count));
  const absl::StatusOr<std::string> model =
      call.service().pool.models().Resolve(requests[0].head.model);
  if (!model.ok()) call.service().metrics.OnRequest("", model.status(), absl::ZeroDuration());
  ASSIGN_OR_RETURN(shape.model, model);
  shape.id = call.request().id;
  shape.logprobs = first.sampling().logprobs() || first.sampling().top_logprobs() > 0;
  shape.token_ids = first.return_token_ids();
  shape.echoes.resize(requests.size());

  const auto choices = std::make_shared<Choices>(call, std::move(shape));
  static std::atomic<uint64_t> last_call = 0;
  const uint64_t call_id = count > 1 ? ++last_call : 0;
  for (size_t index = 0; index < count; ++index) {
    GenerateRequest request = requests[index / n];
    request.head.claim.call = call_id;
    if (count > 1) absl::StrAppend(&request.head.id, ".", index);
    if (first.sampling().has_seed())
      request.chat.mutable_sampling()->set_seed(first.sampling().seed() + index % n);
    choices->Start(call.service(), index, std::move(request));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ServeChat(RouteContext& call) {
  std::vector<GenerateRequest> requests;
  requests.push_back(ReadChat(call.body(), call.Head()));
  return StartChoices(call, requests, {.chat = true});
}

absl::Status ServeCompletions(RouteContext& call) {
  const BodyField body = call.body();
  GenerateRequest common{call.Head()};
  ReadGeneration(body, common.chat);
  const BodyField logprobs = body["logprobs"];
  if (logprobs && logprobs.json() != false) {
    const int32_t top = logprobs.json() == true ? 0 : logprobs.Int().value_or(0);
    if (top < 0 || top > 20) logprobs.Expected("from 0 to 20");
    common.chat.mutable_sampling()->set_logprobs(true);
    common.chat.mutable_sampling()->set_top_logprobs(top);
  }
  const bool echo = body["echo"].Bool().value_or(false);
  if (echo && common.chat.sampling().logprobs())
    body["echo"].Fail("cannot be combined with logprobs: those of the prompt are not computed");
  if (!body["suffix"].Text().empty())
    body["suffix"].Fail("is not served; write the model's own fill-in markers into the prompt");
  const bool add_special = body["add_special_tokens"].Bool().value_or(true);

  const std::vector<BodyField> prompts = body.Required("prompt").Prompts();
  RETURN_IF_ERROR(call.error());
  RETURN_IF_ERROR(CheckCopies(call, common.chat, prompts.size(), 1));
  std::vector<GenerateRequest> requests;
  ReplyWriter::Shape shape{.chat = false};
  for (const BodyField& prompt : prompts) {
    const bool text = prompt.json().is_string();
    if (echo && !text) body["echo"].Fail("needs a prompt of text, not of ids");
    requests.emplace_back(common).raw =
        text ? RawText{prompt.Text(), add_special} : RawText{.ids = prompt.Ids()};
    shape.echoes.push_back(echo && text ? prompt.Text() : "");
  }
  return StartChoices(call, requests, std::move(shape));
}

}  // namespace drover
