// Embedding and reranking: tokenize the texts, then get a vector for each sequence.
#include <algorithm>
#include <cmath>
#include "daemon/service/inference.h"
#include "daemon/service/plan.h"
#include "daemon/service/sequences.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

constexpr int kMaxInputs = 2048;

template <typename Request, typename Response>
class EncodeFlow : public WholeFlow<Response> {
 public:
  EncodeFlow(const ServiceContext& service, RequestHead head, Work work, Request request,
             Done<Response> done)
      : WholeFlow<Response>(std::move(done), service, std::move(head), work),
        request_(std::move(request)) {}

 protected:
  using Texts = std::vector<std::span<const int32_t>>;

  // Called on a task thread. `texts` has the ids of each text that Prepare() sent for tokenizing.
  virtual absl::Status AddSequences(const Texts& texts, wire::Encode& call) const = 0;
  // For each sequence, in order.
  virtual void OnVector(std::span<const float> values, Response& response) const = 0;
  virtual void Complete(Response& /*response*/) const {}

  bool Truncates() const { return request_.has_truncate() || this->model_settings().truncate; }

  absl::Status AddText(std::span<const int32_t> first,
                       std::optional<std::span<const int32_t>> second, const std::string& param,
                       wire::Encode& call) const {
    absl::StatusOr<wire::Sequence> sequence = MakeSequence(
        this->description(), first, second, Truncates() ? &request_.truncate() : nullptr);
    if (sequence.ok()) {
      *call.add_sequences() = *std::move(sequence);
      return absl::OkStatus();
    }
    const bool could_cut = Is(sequence.status(), Reason::kPromptTooLong) && !Truncates();
    return WithParam(Failure(ReasonOf(sequence.status()).reason, param,
                             second ? " with the query: " : ": ", sequence.status().message(),
                             could_cut ? "; split it, or set `truncate` to cut it" : ""),
                     param);
  }

  // Lets the worker refuse texts that cannot all fit, without tokenizing them whole.
  wire::Command Limited(wire::Command command) const {
    wire::Tokenize& call = *command.mutable_tokenize();
    constexpr size_t kQuickBytes = 64 << 10;  // Up to this, an error with the exact count is quick.
    const auto is_huge = [](const wire::Piece& piece) { return piece.text().size() > kQuickBytes; };
    if (!Truncates() && std::ranges::any_of(call.pieces(), is_huge))
      call.set_max_tokens(this->description().context());
    call.set_limits_each(true);
    return command;
  }

  Request request_;

 private:
  void OnResult(const wire::Report& report) final {
    if (report.has_tokenized()) {
      return this->RunPrepared(
          [this, tokenized = report.tokenized()] { return EncodeCommand(tokenized); });
    }
    for (const wire::Vector& vector : report.progress().vectors())
      OnVector(vector.values(), response_);
    if (!report.last()) return;
    this->metrics().OnPrompt(this->head().model, response_.prompt_tokens(), 0);
    Complete(response_);
    this->Succeed(std::move(response_));
  }

  absl::StatusOr<wire::Command> EncodeCommand(const wire::TokenIds& tokenized) {
    wire::Command command;
    RETURN_IF_ERROR(AddSequences(IdsByPiece(tokenized), *command.mutable_encode()));
    response_.Clear();
    response_.set_request_id(this->head().id);
    response_.set_model(this->head().model);
    for (const wire::Sequence& sequence : command.encode().sequences())
      response_.set_prompt_tokens(response_.prompt_tokens() + sequence.ids_size());
    return command;
  }

  Response response_;
};

class EmbedFlow final : public EncodeFlow<v1::EmbedRequest, v1::EmbedResponse> {
 public:
  EmbedFlow(const ServiceContext& service, RequestHead head, v1::EmbedRequest request,
            BareIds bare_ids, Done<v1::EmbedResponse> done)
      : EncodeFlow(service, std::move(head), Work::kEmbed, std::move(request), std::move(done)),
        bare_ids_(bare_ids) {}

 private:
  std::string_view TextField() const override { return head().names->inputs_field; }

  // Ids of another tokenizer would give a meaningless vector, and only the model's special tokens
  // can tell them apart.
  absl::Status CheckAreOurs(std::span<const int32_t> ids, const std::string& param) const {
    if (ids.empty() || !NormalizesIds() || request_.add_special() ||
        WithoutWrapping(description(), ids).size() < ids.size())
      return absl::OkStatus();
    return BadParam(
        param,
        "is token ids without this model's special tokens around them, so they may be another "
        "tokenizer's. "
        "Send text: in LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False. If they "
        "are this model's ids, set `add_special: true`");
  }
  // Whether given ids end up with exactly one set of special tokens, and are not used as they are.
  bool NormalizesIds() const { return request_.add_special() || bare_ids_ == BareIds::kRefused; }

  std::string ParamOfInput(int index) const {
    return absl::StrCat(head().names->inputs_field, "[", index, "]");
  }

  absl::StatusOr<wire::Command> Prepare() override {
    if (request_.has_dimensions())
      RETURN_IF_ERROR(InRange("dimensions", request_.dimensions(), 1, description().width()));
    wire::Command command;
    for (int i = 0; i < request_.inputs_size(); ++i) {
      const v1::EmbedInput& input = request_.inputs(i);
      if (!input.ids().empty() && !input.text().empty())
        return BadParam(ParamOfInput(i), "must have either text or ids, not both");
      RETURN_IF_ERROR(CheckAreOurs(input.ids(), ParamOfInput(i)));
      RETURN_IF_ERROR(CheckTokenIds(input.ids(), ParamOfInput(i), description()));
      if (input.ids_size() > description().context() && !Truncates()) {
        return WithParam(Failure(Reason::kPromptTooLong, ParamOfInput(i), " has ", input.ids_size(),
                                 " ids, and the limit is ", description().context()),
                         ParamOfInput(i));
      }
      LogPrompt(input.text());
      command.mutable_tokenize()->add_pieces()->set_text(input.text());
    }
    return Limited(std::move(command));
  }

  absl::Status AddSequences(const Texts& texts, wire::Encode& call) const override {
    for (int i = 0; i < request_.inputs_size(); ++i) {
      if (request_.inputs(i).ids().empty()) {
        RETURN_IF_ERROR(AddText(texts.at(i), std::nullopt, ParamOfInput(i), call));
      } else if (NormalizesIds()) {
        RETURN_IF_ERROR(AddText(WithoutWrapping(description(), request_.inputs(i).ids()),
                                std::nullopt, ParamOfInput(i), call));
      } else {
        const int asked = request_.truncate().max_tokens();
        const auto& ids = request_.inputs(i).ids();
        call.add_sequences()->mutable_ids()->Assign(
            ids.begin(), ids.begin() + std::min({ids.size(), description().context(),
                                                 asked > 0 ? asked : kAnyCount}));
      }
    }
    return absl::OkStatus();
  }

  void OnVector(std::span<const float> values, v1::EmbedResponse& response) const override {
    if (request_.has_dimensions()) values = values.first(request_.dimensions());
    double squares = 0;
    for (const double value : values) squares += value * value;
    const double scale = squares > 0 ? 1 / std::sqrt(squares) : 0;
    v1::Embedding& embedding = *response.add_embeddings();
    for (const float value : values) embedding.add_values(static_cast<float>(value * scale));
  }

  BareIds bare_ids_;
};

class RerankFlow final : public EncodeFlow<v1::RerankRequest, v1::RerankResponse> {
 public:
  using EncodeFlow::EncodeFlow;

 private:
  std::string_view TextField() const override { return "documents"; }

  absl::StatusOr<wire::Command> Prepare() override {
    LogPrompt(request_.query());
    wire::Command command;
    command.mutable_tokenize()->add_pieces()->set_text(request_.query());
    for (const std::string& document : request_.documents())
      command.mutable_tokenize()->add_pieces()->set_text(document);
    return Limited(std::move(command));
  }

  absl::Status AddSequences(const Texts& texts, wire::Encode& call) const override {
    for (int i = 0; i < request_.documents_size(); ++i) {
      std::span<const int32_t> document = texts.at(i + 1);
      if (request_.has_max_tokens_per_doc())
        document = document.first(std::min<size_t>(document.size(), request_.max_tokens_per_doc()));
      RETURN_IF_ERROR(AddText(texts.at(0), document, absl::StrCat("documents[", i, "]"), call));
    }
    return absl::OkStatus();
  }

  void OnVector(std::span<const float> values, v1::RerankResponse& response) const override {
    v1::Ranked& ranked = *response.add_results();
    ranked.set_index(response.results_size() - 1);
    ranked.set_score(values[0]);
  }

  void Complete(v1::RerankResponse& response) const override {
    auto& results = *response.mutable_results();
    std::stable_sort(
        results.pointer_begin(), results.pointer_end(),
        [](const v1::Ranked* a, const v1::Ranked* b) { return a->score() > b->score(); });
    while (request_.has_top_n() && results.size() > request_.top_n()) results.RemoveLast();
  }
};

absl::Status CheckInputs(std::string_view param, int count, const v1::Truncation& truncate) {
  RETURN_IF_ERROR(InRange(param, count, 1, kMaxInputs, "items"));
  return InRange("truncate.max_tokens", truncate.max_tokens(), 0, kAnyCount);
}

}  // namespace

CancelHandle Embed(const ServiceContext& service, RequestHead head, v1::EmbedRequest request,
                   BareIds bare_ids, Done<v1::EmbedResponse> done) {
  const absl::Status checked =
      CheckInputs(head.names->inputs_field, request.inputs_size(), request.truncate());
  return std::make_shared<EmbedFlow>(service, std::move(head), std::move(request), bare_ids,
                                     std::move(done))
      ->Start(checked);
}

CancelHandle Rerank(const ServiceContext& service, RequestHead head, v1::RerankRequest request,
                    Done<v1::RerankResponse> done) {
  absl::Status checked = CheckInputs("documents", request.documents_size(), request.truncate());
  if (request.has_top_n()) checked.Update(InRange("top_n", request.top_n(), 1, kAnyCount));
  if (request.has_max_tokens_per_doc())
    checked.Update(InRange("max_tokens_per_doc", request.max_tokens_per_doc(), 1, kAnyCount));
  return std::make_shared<RerankFlow>(service, std::move(head), Work::kRerank, std::move(request),
                                      std::move(done))
      ->Start(checked);
}

}  // namespace drover
