#include "daemon/frontend/ollama/store_dialect.h"

#include <array>

#include "daemon/frontend/http/route_context.h"
#include "daemon/frontend/ollama/line_writer.h"
#include "lib/download/files.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

constexpr const char* kSuccess = R"({"status":"success"})";

StoreAdmin& AdminOf(const RouteContext& call) {
  return dynamic_cast<const OllamaStoreDialect&>(call.dialect()).store();
}

absl::StatusOr<std::string> ReadModelName(RouteContext& call) {
  std::string name = call.body()["model"].Text();
  if (name.empty()) name = call.body()["name"].Text();
  RETURN_IF_ERROR(call.error());
  if (name.empty()) return BadParam("model", "is required");
  return name;
}

// Clients keep one progress bar for each digest, so each step gets its own.
std::string ProgressLine(std::string_view step, uint64_t done, uint64_t total) {
  OrderedJson line = {{"status", step}};
  if (total > 0)
    line.update({{"digest", "sha256:" + Sha256(step)}, {"total", total}, {"completed", done}});
  return Dump(line) + "\n";
}

absl::Status ServePull(RouteContext& call) {
  const bool stream = call.body()["stream"].Bool().value_or(true);
  ASSIGN_OR_RETURN(const std::string name, ReadModelName(call));
  // Until the first line, an error can still have its own HTTP status.
  const auto begun = std::make_shared<bool>(false);
  const Responder& responder = call.responder();
  const auto on_progress = [=](std::string_view step, uint64_t done, uint64_t total) {
    *begun = stream;
    if (stream) responder.Stream(ProgressLine(step, done, total), /*last=*/false);
  };
  const auto on_done = [=](const absl::StatusOr<Pulled>& pulled) {
    if (!pulled.ok() && !*begun) return responder.Fail(pulled.status());
    if (!stream) return responder.Reply({.body = kSuccess});
    responder.Stream((pulled.ok() ? kSuccess : OllamaError(ToHttpError(pulled.status()))) + "\n",
                     /*last=*/true);
  };
  return call.Started(AdminOf(call).Pull(name, on_progress, on_done));
}

absl::Status ServeDelete(RouteContext& call) {
  ASSIGN_OR_RETURN(const std::string name, ReadModelName(call));
  AdminOf(call).Remove(name,
                       call.AnswerWith<uint64_t>([](uint64_t /*bytes*/) { return kSuccess; }));
  return absl::OkStatus();
}

constexpr auto kStoreRoutes = std::to_array<Route>({
    {"POST", "/api/pull", ServePull, kAdmin},
    {"DELETE", "/api/delete", ServeDelete, kAdmin},
});

}  // namespace

std::span<const Route> OllamaStoreDialect::routes() const { return kStoreRoutes; }

}  // namespace drover
