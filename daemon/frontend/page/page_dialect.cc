#include "daemon/frontend/page/page_dialect.h"

#include <algorithm>
#include <array>

#include "daemon/frontend/http/route_context.h"
#include "daemon/frontend/openai/openai_dialect.h"
#include "lib/text/display.h"

namespace drover {
namespace {

struct Asset {
  std::string_view name;
  std::string_view text;
};

constexpr auto kAssets = std::to_array<Asset>({
#include "page_assets.inc"
});

// The page may load only its own files and call only its own origin, and no other page may frame
// it. With Trusted Types required and no policy allowed, the browser refuses to parse a string as
// HTML, so a model's output or a log line cannot become markup.
constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

const char* ContentTypeOf(std::string_view name) {
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  return "text/html; charset=utf-8";
}

absl::Status ServeAsset(RouteContext& call) {
  const std::string name = call.request().path == "/" ? "index.html" : call.path_argument();
  const auto asset = std::ranges::find(kAssets, name, &Asset::name);
  call.responder().Reply(
      asset == kAssets.end()
          ? ErrorResponse(call.dialect(),
                          {404, "route_not_found", "the status page has no file " + Quoted(name)})
          : HttpResponse{.body = std::string(asset->text), .content_type = ContentTypeOf(name)});
  return absl::OkStatus();
}

// Ollama's clients also ask for `/`, to see whether the server is up.
constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "/page/*", ServeAsset, 0},
    {"GET", "/", ServeAsset, 0},
});

}  // namespace

std::span<const Route> PageDialect::routes() const { return kRoutes; }

std::string PageDialect::ErrorBody(const HttpError& error) const {
  return OpenAiDialect().ErrorBody(error);
}

HttpHeaders PageDialect::HeadersFor(const HttpRequest& /*request*/) const {
  return {{"Content-Security-Policy", kContentSecurityPolicy},
          {"X-Content-Type-Options", "nosniff"},
          {"Cache-Control", "no-cache"}};
}

}  // namespace drover
