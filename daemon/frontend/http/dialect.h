#pragma once

#include <span>
#include <string>
#include <string_view>

#include "daemon/frontend/http/exchange.h"
#include "daemon/frontend/listener/api_key_auth.h"
#include "daemon/service/request.h"

namespace drover {

class RouteContext;

struct Route {
  std::string_view method;
  std::string_view path;  // One `*` may stand for any text.
  // Reads the request and starts its work. If it returns an error it must have started nothing, and
  // the router sends that error. Runs on a task thread if there is a body, and otherwise on the
  // server's thread.
  absl::Status (*serve)(RouteContext&);
  int roles = kInference;  // The API key needs one of these roles. 0 needs no key.
};

// The endpoints that errors point to, unless a dialect has its own for that work.
inline constexpr ApiNames kHttpNames = {.chat = "at POST /v1/chat/completions",
                                        .complete = "at POST /v1/completions",
                                        .embed = "at POST /v1/embeddings",
                                        .rerank = "at POST /v1/rerank",
                                        .decide = "at POST /v1/systemone",
                                        .inputs_field = "input",
                                        .ids_field = "tokens"};

// One family of HTTP endpoints, such as OpenAI's. Its routes translate HTTP requests into the
// service's requests, and it defines the format of streams and errors. API keys, limits, CORS and
// resuming are handled elsewhere. Safe on any thread.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual std::span<const Route> routes() const = 0;
  virtual const ApiNames& names() const { return kHttpNames; }
  virtual std::string_view stream_content_type() const { return "text/event-stream"; }
  // The JSON body of an error response.
  virtual std::string ErrorBody(const HttpError& error) const = 0;
  // Added to every response to a request.
  virtual HttpHeaders HeadersFor(const HttpRequest& /*request*/) const { return {}; }
};

}  // namespace drover
