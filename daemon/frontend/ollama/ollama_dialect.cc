#include "daemon/frontend/ollama/ollama_dialect.h"

#include <array>

#include "daemon/frontend/ollama/line_writer.h"
#include "daemon/frontend/ollama/routes.h"

namespace drover {
namespace {

// Clients turn features on by this number, so it is the release of Ollama whose API is followed.
constexpr std::string_view kOllamaVersion = "0.32.15";

absl::Status ServeVersion(RouteContext& call) {
  call.responder().Reply({.body = Dump({{"version", kOllamaVersion}, {"drover", DROVER_VERSION}})});
  return absl::OkStatus();
}

absl::Status RefuseCreating(RouteContext& /*call*/) {
  return Failure(Reason::kUnsupported,
                 "models are not created through this API; a [[model]] in the daemon's config can "
                 "have a system prompt, sampling settings and a template of its own");
}

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/api/chat", ServeOllamaChat},
    {"POST", "/api/generate", ServeOllamaGenerate},
    {"POST", "/api/embed", ServeOllamaEmbed},
    {"POST", "/api/embeddings", ServeOllamaEmbeddings},
    {"POST", "/api/show", ServeOllamaShow},
    {"POST", "/api/create", RefuseCreating},
    {"GET", "/api/tags", ServeOllamaTags, kInference | kMonitor},
    {"GET", "/api/ps", ServeOllamaPs, kInference | kMonitor},
    {"GET", "/api/version", ServeVersion, kInference | kMonitor},
});

constexpr ApiNames kNames = [] {
  ApiNames names = kHttpNames;
  names.chat = "at POST /api/chat";
  names.complete = "at POST /api/generate with `raw`";
  names.embed = "at POST /api/embed";
  names.previous_field = "context";
  return names;
}();

}  // namespace

std::span<const Route> OllamaDialect::routes() const { return kRoutes; }

const ApiNames& OllamaDialect::names() const { return kNames; }

std::string OllamaDialect::ErrorBody(const HttpError& error) const { return OllamaError(error); }

}  // namespace drover
