// /api/embed, and its older form /api/embeddings.
#include <chrono>

#include "daemon/frontend/common/reply_json.h"
#include "daemon/frontend/ollama/keep_alive.h"
#include "daemon/frontend/ollama/routes.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

using WriteVectors = std::function<std::string(const v1::EmbedResponse&)>;

absl::Status StartEmbed(RouteContext& call, const BodyField& input, const WriteVectors& write) {
  const BodyField body = call.body();
  v1::EmbedRequest request;
  if (!input.json().is_string()) {
    for (const BodyField& text : input.Items()) request.add_inputs()->set_text(text.Text());
  } else if (!input.Text().empty()) {
    request.add_inputs()->set_text(input.Text());
  }
  if (body["truncate"].Bool().value_or(true)) request.mutable_truncate();
  if (const int32_t dimensions = body["dimensions"].Int().value_or(0); dimensions != 0)
    request.set_dimensions(dimensions);
  RequestHead head = ReadOllamaHead(call);
  if (request.inputs().empty())
    return LoadOrUnload(call, std::move(head),
                        [write](std::string_view /*action*/) { return write({}); });
  RETURN_IF_ERROR(call.error());
  return call.Started(Embed(call.service(), std::move(head), std::move(request), BareIds::kRefused,
                            call.AnswerWith<v1::EmbedResponse>(write)));
}

}  // namespace

absl::Status ServeOllamaEmbed(RouteContext& call) {
  return StartEmbed(
      call, call.body()["input"],
      [model = call.body()["model"].Text(),
       start = std::chrono::steady_clock::now()](const v1::EmbedResponse& response) {
        const std::chrono::nanoseconds total = std::chrono::steady_clock::now() - start;
        std::string out = absl::StrCat(
            R"({"model":)", Dump(model.empty() ? response.model() : model), R"(,"embeddings":[)");
        for (const v1::Embedding& embedding : response.embeddings()) {
          if (out.back() != '[') out += ',';
          AppendFloats(embedding.values(), out);
        }
        absl::StrAppend(&out, R"(],"total_duration":)", total.count(), R"(,"prompt_eval_count":)",
                        response.prompt_tokens(), "}");
        return out;
      });
}

absl::Status ServeOllamaEmbeddings(RouteContext& call) {
  const BodyField prompt = call.body()["prompt"];
  if (prompt.json().is_array()) prompt.Expected("a string");
  return StartEmbed(call, prompt, [](const v1::EmbedResponse& response) {
    std::string out = R"({"embedding":)";
    AppendFloats(
        response.embeddings().empty() ? std::span<const float>() : response.embeddings(0).values(),
        out);
    return out + "}";
  });
}

}  // namespace drover
