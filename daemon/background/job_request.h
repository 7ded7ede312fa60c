// Converts between what the service runs and what the journal stores.

#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "daemon/journal/journal.h"
#include "daemon/service/request.h"

namespace drover {

// Whether the id of an API key is that of one which may still make requests.
using KeyCheck = std::function<bool(const std::string& key)>;

// Also fixes the seed, the call ids and the template's date, so that every try gives the same
// reply.
state::v1::JobRequest ToStored(GenerateRequest request, std::string dialect_state);
GenerateRequest FromStored(const JobRecord& record, state::v1::JobRequest stored);

v1::JobError ToJobError(const absl::Status& failure);
absl::Status FailureOf(const v1::JobError& error);

inline bool HasEnded(const v1::Job& job) { return job.has_end_time(); }

inline absl::Time TimeOf(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

}  // namespace drover
