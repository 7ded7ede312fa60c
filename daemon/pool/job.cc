#include "daemon/pool/job.h"

namespace drover {
namespace {

constexpr int kMaxStartOvers = 3;

}  // namespace

namespace job_lifecycle {

std::optional<State> Next(State state, Event event) {
  switch (state) {
    case State::kDeferred:
      if (event == Event::kChangeEnded) return State::kAwaitingModel;
      break;
    case State::kAwaitingModel:
      if (event == Event::kDescribed) return State::kPreparing;
      break;
    case State::kPreparing:
      if (event == Event::kSubmitted) return State::kQueued;
      break;
    case State::kQueued:
      if (event == Event::kPlaced) return State::kRunning;
      if (event == Event::kOutdated) return State::kAwaitingModel;
      break;
    case State::kRunning:
      if (event == Event::kCompleted) return State::kPreparing;
      if (event == Event::kInterrupted) return State::kQueued;
      break;
  }
  return std::nullopt;
}

}  // namespace job_lifecycle

bool Job::TryStartOver(bool after_crash) {
  if ((!after_crash && ++start_overs > kMaxStartOvers) || !caller->DiscardOutput()) return false;
  if (command.has_generate()) {
    command.mutable_generate()->clear_reply();
    command.mutable_generate()->clear_scored();
  }
  return true;
}

v1::Event Job::MakeEvent(v1::EventKind kind, const std::string& message) const {
  v1::Event event;
  event.set_kind(kind);
  event.set_model(model);
  event.set_request_id(request_id);
  event.set_message(message);
  return event;
}

}  // namespace drover
