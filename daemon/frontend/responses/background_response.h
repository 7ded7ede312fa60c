// A background response is a job whose parts are formatted whenever a client asks.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "daemon/background/background.h"
#include "daemon/frontend/responses/response_writer.h"

namespace drover {

// What a ResponseWriter needs of the request, as JSON for the journal. `unread` is as for that.
std::string DialectStateOf(const ResponseRequest& request, const std::vector<std::string>& unread);

// Turns a job's parts into the events of a response. The same parts always give the same events.
class BackgroundResponse {
 public:
  // The events up to the sequence number `skipped_through` are left out.
  static absl::StatusOr<BackgroundResponse> Of(const v1::Job& job, const std::string& dialect_state,
                                               int64_t skipped_through);
  // The response as it stands.
  static absl::StatusOr<std::shared_ptr<const StoredResponse>> Whole(const JobView& view);

  std::string FirstEvents() { return writer_->QueuedEvents(); }
  std::string Events(const v1::Job& job, const v1::StreamChatResponse& part);
  // Once the job has ended, and all its parts have been given.
  std::string LastEvents(const v1::Job& job);

 private:
  explicit BackgroundResponse(std::unique_ptr<ResponseWriter> writer)
      : writer_(std::move(writer)) {}

  std::unique_ptr<ResponseWriter> writer_;
};

}  // namespace drover
