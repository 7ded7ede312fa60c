// One HTTP request and its response, with nothing of the library that carries them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "lib/process/mutex.h"

namespace drover {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  // `name` is in lower case. Empty if the request lacks it.
  std::string_view Header(const std::string& name) const;

  std::string method;
  std::string path;  // As it was sent, without the query.
  std::map<std::string, std::string> headers;
  std::string body;
  std::string id;             // Printable.
  HttpHeaders reply_headers;  // For any response to it.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  HttpHeaders headers;
};

// A failure in no particular API's shape.
struct HttpError {
  int status = 500;
  std::string code;  // Such as "queue_full".
  std::string message;
  std::string param;  // The request's field that is at fault, if one is.
  absl::Duration retry_after = absl::Seconds(1);
};

// The way back to one request's client. Safe on any thread; what comes after the end is ignored.
class HttpExchange {
 public:
  // What the connection has yet to write.
  struct Output {
    std::optional<HttpResponse> start;
    bool streamed = false;  // The body is in `bytes`, not in `start`.
    std::string bytes;
    bool ended = false;
  };

  // `wake` is called when there is output, but not again before Take().
  HttpExchange(size_t buffer, std::function<void()> wake)
      : buffer_(buffer), wake_(std::move(wake)) {}

  void Reply(HttpResponse response);
  // Adds to a streamed 200 response. False if the client is now too far behind.
  bool Stream(std::string_view content_type, std::string_view bytes, bool last);
  // Called if the client goes before the end; at once if it has.
  void OnDisconnect(const std::function<void()>& cancel);
  bool disconnected();

  // For the connection.
  Output Take();
  void Disconnect();

 private:
  void Wake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t buffer_;
  const std::function<void()> wake_;
  Mutex mutex_;
  Output output_ ABSL_GUARDED_BY(mutex_);
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;
  bool disconnected_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::function<void()>> cancels_ ABSL_GUARDED_BY(mutex_);
};

// What a server serves. Called on the server's one thread, so nothing here may block.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees each request before its body is read. A response ends it there.
  virtual std::optional<HttpResponse> Screen(HttpRequest& request) = 0;
  virtual void Handle(HttpRequest request, std::shared_ptr<HttpExchange> exchange) = 0;
  // The response for an error that the server itself finds. The request may be incomplete.
  virtual HttpResponse Refusal(const HttpRequest& request, const HttpError& error) const = 0;
};

}  // namespace drover
