#include "daemon/frontend/ollama/keep_alive.h"

#include "daemon/service/inference.h"
#include "lib/errors/macros.h"

namespace drover {

RequestHead ReadOllamaHead(RouteContext& call) {
  RequestHead head = call.Head();
  const std::string model = ResolveModel(call.service(), head.model).value_or("");
  if (!call.service().pool.models().IsOnDemand(model)) return head;
  const BodyField field = call.body()["keep_alive"];
  if (!field) return head;
  absl::Duration time;
  if (field.json().is_number()) {
    time = absl::Seconds(field.json().get<double>());
  } else if (!field.json().is_string() || !absl::ParseDuration(field.Text(), &time)) {
    field.Expected(R"(a number of seconds, or a duration such as "5m")");
  }
  head.keep_alive = time < absl::ZeroDuration() ? absl::InfiniteDuration() : time;
  return head;
}

absl::Status LoadOrUnload(RouteContext& call, RequestHead head,
                          const std::function<std::string(std::string_view)>& write) {
  RETURN_IF_ERROR(call.error());
  const bool unload = head.keep_alive == absl::ZeroDuration();
  const Done<std::string> done = call.AnswerWith<std::string>(
      [write, unload](const std::string& /*model*/) { return write(unload ? "unload" : "load"); });
  if (!unload) return call.Started(LoadModel(call.service(), std::move(head), done));
  ASSIGN_OR_RETURN(const std::string model, call.ResolveModel(head, Work::kLoad));
  ReleaseModel(call.service(), model);
  done(model);
  return absl::OkStatus();
}

}  // namespace drover
