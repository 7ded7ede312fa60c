#include "daemon/frontend/openai/openai_dialect.h"

#include <array>

#include "daemon/frontend/common/reply_json.h"
#include "daemon/frontend/openai/routes.h"

namespace drover {
namespace {

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/chat/completions", ServeChat},
    {"POST", "/v1/completions", ServeCompletions},
    {"POST", "/v1/embeddings", ServeEmbeddings},
    {"POST", "/v1/rerank", ServeRerank},
    {"POST", "/rerank", ServeCohereRerank},
    {"POST", "/v2/rerank", ServeCohereRerank},
    {"POST", "/v1/systemone", ServeDecide},
    {"POST", "/v1/bridge", ServeBridge},
    {"POST", "/tokenize", ServeTokenize},
    {"POST", "/detokenize", ServeDetokenize},
    {"GET", "/v1/models", ServeModels, kInference | kMonitor},
    {"GET", "/v1/models/*", ServeModel, kInference | kMonitor},
    {"GET", "/health", ServeHealth, 0},
    {"GET", "/livez", ServeLiveness, 0},
    {"GET", "/admin/workers", ServeWorkers, kMonitor},
    {"GET", "/admin/events", ServeEvents, kMonitor},
    {"GET", "/admin/crashes", ServeCrashes, kMonitor},
    {"GET", "/metrics", ServeMetrics, kMonitor},
});

}  // namespace

std::span<const Route> OpenAiDialect::routes() const { return kRoutes; }

OrderedJson OpenAiError(const HttpError& error) {
  const char* type = error.code == "decision_only" ? "decision_model_error"
                     : error.status == 429         ? "rate_limit_error"
                     : error.status >= 500         ? "server_error"
                                                   : "invalid_request_error";
  // Clients expect OpenAI's code for this error, and the field name that they sent.
  const std::string code = error.code == "prompt_too_long" ? "context_length_exceeded" : error.code;
  const std::string param =
      error.param == "template_arguments" ? "chat_template_kwargs" : error.param;
  return {{"message", error.message}, {"type", type}, {"param", TextOrNull(param)}, {"code", code}};
}

std::string OpenAiDialect::ErrorBody(const HttpError& error) const {
  return Dump({{"error", OpenAiError(error)}});
}

}  // namespace drover
