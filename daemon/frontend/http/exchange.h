// One HTTP request and its response, independent of the HTTP library.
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
  // `name` must be in lower case. Returns "" if the request has no such header.
  std::string_view Header(const std::string& name) const;
  // The decoded value of a query parameter, or "" if there is none.
  std::string Query(std::string_view name) const;

  std::string method;
  std::string path;  // As sent (not percent-decoded), without the query.
  std::string query;
  std::map<std::string, std::string> headers;
  std::string body;
  std::string id;             // Printable characters only, so it is safe to log.
  HttpHeaders reply_headers;  // Added to every response to this request.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  HttpHeaders headers;
};

// An error, before a Dialect formats it.
struct HttpError {
  int status = 500;
  std::string code;  // Such as "queue_full".
  std::string message;
  std::string param;  // The request field that is at fault, if any.
  absl::Duration retry_after = absl::Seconds(1);
};

// Carries one request's response from its handler to its connection. Safe on any thread. Output
// that is added after the response has ended is ignored.
class HttpExchange {
 public:
  // What the connection has yet to write.
  struct Output {
    std::optional<HttpResponse> start;
    bool streamed = false;  // The body is in `bytes`, not in `start`.
    std::string bytes;
    bool ended = false;
  };

  // `wake` is called when there is new output, and then not again until after Take(). It runs under
  // the exchange's lock, so it must not call back into the exchange.
  HttpExchange(size_t buffer, std::function<void()> wake)
      : buffer_(buffer), wake_(std::move(wake)) {}

  void Reply(HttpResponse response);
  // Appends to a streamed 200 response. Returns false if the client is too far behind.
  bool Stream(std::string_view content_type, std::string_view bytes, bool last);
  // Whether the client has read enough for Stream() to return true.
  bool KeepsUp();
  // Registers `cancel` to be called if the client disconnects before the response ends. Calls it at
  // once if the client is already gone.
  void OnDisconnect(const std::function<void()>& cancel);
  bool disconnected();

  // Only the connection calls these two.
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

// Handles a server's requests. Called on the server's only thread, so no method may block.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Called for each request before its body is read. Returning a response ends the request.
  virtual std::optional<HttpResponse> OnHeaders(HttpRequest& request) = 0;
  virtual void Handle(HttpRequest request, std::shared_ptr<HttpExchange> exchange) = 0;
  // The response for an error that the server itself finds. The request may be incomplete.
  virtual HttpResponse Refusal(const HttpRequest& request, const HttpError& error) const = 0;
};

}  // namespace drover
