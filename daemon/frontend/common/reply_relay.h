// Runs the replies of one HTTP request, and passes them to the client through a dialect's writer.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/frontend/http/route_context.h"

namespace drover {

struct WholeReply {
  Delta reply;
  v1::Finish finish;
};

// Formats one response, either as a stream or as one body. Its methods may be called on any thread,
// but never at the same time.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  // For a stream. `index` counts the replies, and `finish` is set with the last delta of each.
  virtual void OnStarted(const v1::Usage& /*prompt*/) {}
  virtual std::string Events(size_t index, const Delta& delta, const v1::Finish* finish) = 0;
  virtual std::string LastEvents() { return ""; }
  virtual std::string KeepAlive() = 0;
  // The end of a stream that fails after its 200 status was sent.
  virtual std::string FailureEvents(const HttpError& error) = 0;

  // Without streaming.
  virtual std::string Body(std::span<const WholeReply> replies) = 0;
};

// Nothing is written before the first token or keep-alive, so that an earlier failure can still set
// the HTTP status. The first failure cancels all the replies.
void RelayReplies(const RouteContext& call, std::vector<GenerateRequest> requests, bool stream,
                  std::unique_ptr<ReplyWriter> writer);
// The same for a response with one reply.
void RelayReply(const RouteContext& call, GenerateRequest request, bool stream,
                std::unique_ptr<ReplyWriter> writer);

}  // namespace drover
