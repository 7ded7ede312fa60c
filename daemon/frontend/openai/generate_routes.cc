// /v1/chat/completions and /v1/completions. Each choice runs as a separate request.
#include <atomic>
#include "daemon/frontend/openai/chat_request.h"
#include "daemon/frontend/openai/choice_writer.h"
#include "daemon/frontend/openai/routes.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

constexpr int kMaxChoicesInAll = 128;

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

// Bounds the logprobs that are in memory at once. A stream holds only those of the prompts.
absl::Status CheckLogprobsFit(const std::vector<GenerateRequest>& requests, int n, bool stream) {
  constexpr int64_t kMaxEntries = 400'000;
  const v1::Sampling& sampling = requests[0].chat.sampling();
  if (!sampling.logprobs() && sampling.top_logprobs() <= 0) return absl::OkStatus();
  const int64_t entries_per_token = int64_t{n} * (std::clamp(sampling.top_logprobs(), 0, 20) + 1);
  int64_t tokens = 0;
  for (const GenerateRequest& request : requests) {
    if (request.prompt_logprobs && request.raw)
      tokens += std::ssize(request.raw->ids) + wire::EstimateTokens(request.raw->text.size());
  }
  if (tokens * entries_per_token > kMaxEntries)
    return BadParam("logprobs", "of the prompts come to more than ", kMaxEntries,
                    " entries; send fewer prompts in a request, or lower it");
  tokens += std::ssize(requests) *
            (sampling.has_max_tokens() ? std::min(sampling.max_tokens(), 4096) : 4096);
  if (stream || tokens * entries_per_token <= kMaxEntries) return absl::OkStatus();
  return BadParam("logprobs", "of all choices could come to more than ", kMaxEntries,
                  " entries; stream them, or lower n or max_tokens");
}

// `requests` has one entry for each prompt.
absl::Status StartChoices(RouteContext& call, const std::vector<GenerateRequest>& requests,
                          ChoiceWriter::Shape shape) {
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
  RETURN_IF_ERROR(CheckLogprobsFit(requests, n, shape.stream));
  ASSIGN_OR_RETURN(shape.model, call.ResolveModel(requests[0].head, WorkOf(requests[0])));
  shape.id = call.request().id;
  shape.logprobs = first.sampling().logprobs() || first.sampling().top_logprobs() > 0;
  shape.token_ids = first.return_token_ids();
  shape.echoes.resize(requests.size());

  std::vector<GenerateRequest> choices;
  static std::atomic<uint64_t> last_call = 0;
  const uint64_t call_id = count > 1 ? ++last_call : 0;
  for (size_t index = 0; index < count; ++index) {
    GenerateRequest& request = choices.emplace_back(requests[index / n]);
    request.head.claim.call = call_id;
    if (count > 1) absl::StrAppend(&request.head.id, ".", index);
    if (first.sampling().has_seed())
      request.chat.mutable_sampling()->set_seed(first.sampling().seed() + index % n);
  }
  const bool stream = shape.stream;
  RelayReplies(call, std::move(choices), stream, std::make_unique<ChoiceWriter>(std::move(shape)));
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
  const bool echo = body["echo"].Bool().value_or(false);
  ReadSharedFields(body, /*least_tokens=*/echo ? 0 : 1, common);
  const BodyField logprobs = body["logprobs"];
  if (logprobs && logprobs.json() != false) {
    const int32_t top = logprobs.json() == true ? 0 : logprobs.Int().value_or(0);
    if (top < 0 || top > 20) logprobs.Expected("from 0 to 20");
    common.chat.mutable_sampling()->set_logprobs(true);
    common.chat.mutable_sampling()->set_top_logprobs(top);
  }
  common.prompt_logprobs = echo && common.chat.sampling().logprobs();
  if (!body["suffix"].Text().empty())
    body["suffix"].Fail("is not served; write the model's own fill-in markers into the prompt");
  const bool add_special = body["add_special_tokens"].Bool().value_or(true);

  const std::vector<BodyField> prompts = body.Required("prompt").Prompts();
  RETURN_IF_ERROR(call.error());
  RETURN_IF_ERROR(CheckCopies(call, common.chat, prompts.size(), 1));
  std::vector<GenerateRequest> requests;
  ChoiceWriter::Shape shape{.chat = false};
  for (const BodyField& prompt : prompts) {
    const bool text = prompt.json().is_string();
    if (echo && !text && !common.prompt_logprobs)
      body["echo"].Fail("needs a prompt of text, or else `logprobs`");
    requests.emplace_back(common).raw =
        text ? RawText{prompt.Text(), add_special} : RawText{.ids = prompt.Ids()};
    shape.echoes.push_back(echo && text ? prompt.Text() : "");
  }
  return StartChoices(call, requests, std::move(shape));
}

}  // namespace drover
