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
  std::string_view path;  // One that ends in a slash matches any name after it.
  // Reads the request and starts its work. If it returns a failure, it has started nothing, and the
  // router answers with that failure.
  absl::Status (*serve)(RouteContext&);
  int roles = kInference;  // The key needs one of these. With 0, no key is needed.
};

// One family of HTTP endpoints, such as OpenAI's. Its routes translate requests to the service's,
// and it says how its streams and errors look. Keys, limits, CORS and resuming are not its concern.
// Safe on any thread.
class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual std::span<const Route> routes() const = 0;
  virtual const ApiNames& names() const = 0;
  virtual std::string_view stream_content_type() const = 0;
  // The JSON body of an error response.
  virtual std::string ErrorBody(const HttpError& error) const = 0;
  // The last bytes of a stream that fails after its 200 status was sent.
  virtual std::string StreamError(const HttpError& error) const = 0;
};

}  // namespace drover
