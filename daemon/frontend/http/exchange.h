// One HTTP request and its response, with nothing of the library that carries them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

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
  // Adds to a 200 response of server-sent events. False if the client is now too far behind.
  bool Stream(std::string_view bytes, bool last = false);
  // Called if the client goes before the end; at once if it has.
  void OnDisconnect(const std::function<void()>& cancel);
  bool disconnected();

  // For the connection.
  Output Take();
  void Disconnect();

 private:
  void Wake();

  const size_t buffer_;
  const std::function<void()> wake_;
  std::mutex mutex_;
  Output output_;
  bool woken_ = false;
  bool disconnected_ = false;
  std::vector<std::function<void()>> cancels_;
};

// What a server serves. Called on the server's one thread, so nothing here may block.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees each request before its body is read. A response ends it there.
  virtual std::optional<HttpResponse> Screen(HttpRequest& request) = 0;
  virtual void Handle(HttpRequest request, std::shared_ptr<HttpExchange> exchange) = 0;
  // The form of the server's own refusals.
  virtual HttpResponse Refusal(int status, std::string_view code,
                               std::string_view message) const = 0;
};

}  // namespace drover
