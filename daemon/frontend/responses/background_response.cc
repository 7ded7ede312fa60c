#include "daemon/frontend/responses/background_response.h"

#include "daemon/background/job_request.h"
#include "daemon/frontend/http/responder.h"
#include "daemon/service/reply_parts.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {

// The journal keeps this across upgrades, so the names must not change.
std::string DialectStateOf(const ResponseRequest& request, const std::vector<std::string>& unread) {
  OrderedJson state = {{"settings", Dump(request.settings)},
                       {"unread", unread},
                       {"unenforced", request.tools.unenforced},
                       {"tools", OrderedJson::array()},
                       {"input", OrderedJson::array()}};
  for (const auto& [function, tool] : request.tools.by_function) {
    state["tools"].push_back({{"function", function},
                              {"name", tool.name},
                              {"namespace", tool.name_space},
                              {"custom", tool.custom}});
  }
  for (const StoredItem& item : request.response.items)
    state["input"].push_back({{"id", item.id}, {"json", item.json}});
  return Dump(state);
}

absl::StatusOr<BackgroundResponse> BackgroundResponse::Of(const v1::Job& job,
                                                          const std::string& dialect_state,
                                                          int64_t skipped_through) try {
  const OrderedJson state = OrderedJson::parse(dialect_state);
  ResponseRequest request{
      .tools = {.unenforced = state.at("unenforced")}, .response = {job.id()}, .background = true};
  request.settings = OrderedJson::parse(state.at("settings").get<std::string>());
  for (const OrderedJson& tool : state.at("tools"))
    request.tools.by_function[tool.at("function")] = {tool.at("name"), tool.at("namespace"),
                                                      tool.at("custom")};
  for (const OrderedJson& item : state.at("input"))
    request.response.items.push_back({item.at("id"), item.at("json")});
  request.response.inputs = request.response.items.size();
  auto writer = std::make_unique<ResponseWriter>(
      std::move(request), job.model(), state.at("unread"), nullptr, TimeOf(job.create_time()));
  writer->SkipThrough(skipped_through);
  return BackgroundResponse(std::move(writer));
} catch (const OrderedJson::exception&) {
  return Failure(Reason::kInternal, "the journal's record of this response cannot be read");
}

absl::StatusOr<std::shared_ptr<const StoredResponse>> BackgroundResponse::Whole(
    const JobView& view) {
  ASSIGN_OR_RETURN(BackgroundResponse response, Of(view.job, view.dialect_state, INT64_MAX));
  for (const v1::StreamChatResponse& part : view.parts) response.Events(view.job, part);
  response.LastEvents(view.job);
  return response.writer_->Snapshot(view.parts.empty() ? "queued" : "in_progress");
}

std::string BackgroundResponse::Events(const v1::Job& job, const v1::StreamChatResponse& part) {
  writer_->SetEndTime(TimeOf(job.end_time()));
  return writer_->Events(0, DeltaOf(part), part.has_finish() ? &part.finish() : nullptr);
}

std::string BackgroundResponse::LastEvents(const v1::Job& job) {
  if (job.state() == v1::JOB_STATE_CANCELLED) return writer_->CancelEvents();
  if (job.state() != v1::JOB_STATE_FAILED) return "";
  return writer_->FailureEvents(ToHttpError(FailureOf(job.error())));
}

}  // namespace drover
