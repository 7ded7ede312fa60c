// The read-only routes: models, health, metrics, workers, events and crashes.
#include <google/protobuf/json/json.h>
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "daemon/frontend/openai/routes.h"
#include "daemon/service/admin.h"
#include "daemon/service/resolve_model.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

std::string WordOf(std::string_view name, std::string_view prefix) {
  return absl::AsciiStrToLower(absl::StripPrefix(name, prefix));
}

OrderedJson ModelJson(const v1::Model& model) {
  OrderedJson out = {{"id", model.name()},
                     {"object", "model"},
                     {"created", 0},
                     {"owned_by", "drover"},
                     {"state", WordOf(v1::ModelState_Name(model.state()), "MODEL_STATE_")},
                     {"configured", model.configured()},
                     {"capabilities", OrderedJson::array()}};
  for (const int capability : model.capabilities())
    out["capabilities"].push_back(WordOf(v1::Capability_Name(capability), "CAPABILITY_"));
  if (model.context_size() > 0) out["max_model_len"] = model.context_size();
  if (model.dimensions() > 0) out["dimensions"] = model.dimensions();
  if (!model.labels().empty()) out["labels"] = model.labels();
  if (model.has_reply_format()) out["tool_format"] = model.reply_format().source();
  return out;
}

std::string MessageJson(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  std::string json;
  google::protobuf::json::MessageToJsonString(message, &json, options).IgnoreError();
  return json;
}

constexpr const char* kAllWell = R"({"status":"ok"})";

}  // namespace

absl::Status ServeModels(RouteContext& call) {
  ListModels(call.service(),
             call.AnswerWith<v1::ListModelsResponse>([](const v1::ListModelsResponse& list) {
               OrderedJson data = OrderedJson::array();
               for (const v1::Model& model : list.models()) data.push_back(ModelJson(model));
               return Dump({{"object", "list"}, {"data", data}});
             }));
  return absl::OkStatus();
}

absl::Status ServeModel(RouteContext& call) {
  ASSIGN_OR_RETURN(std::string name, ResolveModel(call.service(), call.path_argument()));
  DescribeModel(call.service(), std::move(name),
                call.AnswerWith<DescribedModel>(
                    [](const DescribedModel& one) { return Dump(ModelJson(one.model)); }));
  return absl::OkStatus();
}

absl::Status ServeHealth(RouteContext& call) {
  CheckHealth(call.service(), [responder = call.responder()](const absl::Status& health) {
    if (!health.ok()) return responder.Fail(health);
    responder.Reply({.body = kAllWell});
  });
  return absl::OkStatus();
}

// Answers from the event loop, so that the probe fails if the loop is hung.
absl::Status ServeLiveness(RouteContext& call) {
  call.service().loop.Post([responder = call.responder()] { responder.Reply({.body = kAllWell}); });
  return absl::OkStatus();
}

absl::Status ServeMetrics(RouteContext& call) {
  Scrape(call.service(), [responder = call.responder()](const absl::StatusOr<std::string>& text) {
    responder.Reply(
        {.body = text.value_or(""), .content_type = "text/plain; version=0.0.4; charset=utf-8"});
  });
  return absl::OkStatus();
}

absl::Status ServeWorkers(RouteContext& call) {
  ListWorkers(call.service(), call.AnswerWith<v1::ListWorkersResponse>(&MessageJson));
  return absl::OkStatus();
}

absl::Status ServeEvents(RouteContext& call) {
  size_t count = SIZE_MAX;
  if (const std::string recent = call.request().Query("recent");
      !recent.empty() && !absl::SimpleAtoi(recent, &count)) {
    return WithParam(Failure(Reason::kInvalidArgument, "`recent` must be a number of events, not ",
                             Quoted(recent)),
                     "recent");
  }
  std::vector<std::string> events;
  for (const v1::Event& event : call.service().events.Recent(count))
    events.push_back(MessageJson(event));
  call.responder().Reply(
      {.body = absl::StrCat(R"({"events":[)", absl::StrJoin(events, ","), "]}")});
  return absl::OkStatus();
}

absl::Status ServeCrashes(RouteContext& call) {
  ListCrashes(call.service(), call.request().Query("device"),
              call.AnswerWith<v1::ListCrashesResponse>(&MessageJson));
  return absl::OkStatus();
}

}  // namespace drover
