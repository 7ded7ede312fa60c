// Embeddings and reranking.
#include <bit>
#include <cmath>
#include "absl/strings/escaping.h"
#include "daemon/frontend/common/reply_json.h"
#include "daemon/frontend/common/unserved_fields.h"
#include "daemon/frontend/openai/routes.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

template <typename Request>
void ReadTruncation(const BodyField& body, bool by_default, Request& request) {
  if (body["truncate"].Bool().value_or(by_default)) request.mutable_truncate();
  // As vLLM names it; -1 is the model's limit.
  const BodyField limit = body["truncate_prompt_tokens"];
  if (const std::optional<int32_t> tokens = limit.Int()) {
    if (*tokens < 1 && *tokens != -1) limit.Expected("1 or more, or -1");
    request.mutable_truncate()->set_max_tokens(std::max(*tokens, 0));
  }
}

OrderedJson InputUsage(int tokens) { return {{"prompt_tokens", tokens}, {"total_tokens", tokens}}; }

void AppendVector(std::span<const float> values, bool base64, std::string& out) {
  static_assert(std::endian::native == std::endian::little);
  if (!base64) return AppendFloats(values, out);
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  absl::StrAppend(&out, "\"", absl::Base64Escape(bytes), "\"");
}

// As Cohere's API does, `like_cohere` gives scores from 0 to 1, and cuts documents that are too
// long.
absl::Status StartRerank(RouteContext& call, bool like_cohere) {
  const BodyField body = call.body();
  v1::RerankRequest request;
  request.set_query(body.Required("query").Text());
  for (const BodyField& item : body.Required("documents").Items())
    request.add_documents((item.json().is_object() ? item.Required("text") : item).Text());
  if (const auto top_n = body["top_n"].Int()) request.set_top_n(*top_n);
  if (const int32_t most = body["max_tokens_per_doc"].Int().value_or(0); most != 0)
    request.set_max_tokens_per_doc(most);
  ReadTruncation(body, /*by_default=*/like_cohere, request);
  RefuseUnservedReranking(body, /*logits=*/!like_cohere);
  const auto texts = std::make_shared<std::vector<std::string>>();
  if (body["return_documents"].Bool().value_or(false))
    texts->assign(request.documents().begin(), request.documents().end());
  RequestHead head = call.Head();
  RETURN_IF_ERROR(call.error());

  const auto write = [texts, like_cohere](const v1::RerankResponse& response) {
    OrderedJson results = OrderedJson::array();
    for (const v1::Ranked& ranked : response.results()) {
      const double logit = ranked.score();
      results.push_back({{"index", ranked.index()},
                         {"relevance_score", like_cohere ? 1 / (1 + std::exp(-logit)) : logit}});
      if (!texts->empty()) results.back()["document"] = {{"text", texts->at(ranked.index())}};
    }
    return Dump({{"id", response.request_id()},
                 {"object", "list"},
                 {"model", response.model()},
                 {"results", results},
                 {"usage", InputUsage(response.prompt_tokens())}});
  };
  return call.Started(Rerank(call.service(), std::move(head), std::move(request),
                             call.AnswerWith<v1::RerankResponse>(write)));
}

}  // namespace

absl::Status ServeEmbeddings(RouteContext& call) {
  const BodyField body = call.body();
  v1::EmbedRequest request;
  for (const BodyField& item : body.Required("input").Prompts()) {
    v1::EmbedInput& input = *request.add_inputs();
    if (item.json().is_string()) {
      input.set_text(item.Text());
    } else {
      const std::vector<int32_t> ids = item.Ids();
      input.mutable_ids()->Assign(ids.begin(), ids.end());
    }
  }
  if (const auto dimensions = body["dimensions"].Int()) request.set_dimensions(*dimensions);
  ReadTruncation(body, /*by_default=*/false, request);
  RefuseUnservedEmbedding(body);
  request.set_add_special(body["add_special"].Bool().value_or(false));
  const BodyField format = body["encoding_format"];
  const bool base64 = format.json() == "base64";
  if (format && !base64 && format.json() != "float") format.Expected("float or base64");
  RequestHead head = call.Head();
  RETURN_IF_ERROR(call.error());

  const auto write = [base64](const v1::EmbedResponse& response) {
    std::string out = R"({"object":"list","data":[)";
    for (int i = 0; i < response.embeddings_size(); ++i) {
      absl::StrAppend(&out, i > 0 ? "," : "", R"({"object":"embedding","index":)", i,
                      R"(,"embedding":)");
      AppendVector(response.embeddings(i).values(), base64, out);
      out += '}';
    }
    absl::StrAppend(&out, R"(],"model":)", Dump(response.model()), R"(,"usage":)",
                    Dump(InputUsage(response.prompt_tokens())), "}");
    return out;
  };
  return call.Started(Embed(call.service(), std::move(head), std::move(request), BareIds::kRefused,
                            call.AnswerWith<v1::EmbedResponse>(write)));
}

absl::Status ServeRerank(RouteContext& call) { return StartRerank(call, /*like_cohere=*/false); }
absl::Status ServeCohereRerank(RouteContext& call) {
  return StartRerank(call, /*like_cohere=*/true);
}

}  // namespace drover
