#include "daemon/frontend/http/route_context.h"

#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {

absl::Status RouteContext::ParseBody() {
  if (const std::string_view coding = request_.Header("content-encoding");
      !coding.empty() && coding != "identity") {
    return Failure(Reason::kInvalidArgument,
                   "the body may not be compressed, and its Content-Encoding is ", Quoted(coding));
  }
  ASSIGN_OR_RETURN(json_, ParseObject(request_.body, "the body"));
  return absl::OkStatus();
}

}  // namespace drover
