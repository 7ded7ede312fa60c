#include "daemon/frontend/anthropic/anthropic_dialect.h"

#include <array>

#include "daemon/frontend/anthropic/message_request.h"
#include "daemon/frontend/anthropic/message_writer.h"
#include "daemon/frontend/common/sampling.h"
#include "daemon/service/inference.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

absl::Status ServeMessages(RouteContext& call) {
  const BodyField body = call.body();
  GenerateRequest request = ReadMessageRequest(body, call.Head());
  ReadTokenLimit(body["max_tokens"], /*least=*/0, request);
  const bool stream = body["stream"].Bool().value_or(false);
  // A whole message has no form for arguments that were cut off.
  request.calls_in_pieces = stream;
  RETURN_IF_ERROR(call.error());
  ASSIGN_OR_RETURN(std::string model, call.ResolveModel(request.head, WorkOf(request)));
  auto writer = std::make_unique<MessageWriter>(request, std::move(model), call.Ignored());
  RelayReply(call, std::move(request), stream, std::move(writer));
  return absl::OkStatus();
}

absl::Status ServeCountTokens(RouteContext& call) {
  GenerateRequest request = ReadMessageRequest(call.body(), call.Head());
  RETURN_IF_ERROR(call.error());
  const auto write = [](const v1::RenderResponse& prompt) {
    return Dump({{"input_tokens", prompt.ids_size()}});
  };
  return call.Started(Render(call.service(), std::move(request), /*want_pieces=*/false,
                             call.AnswerWith<v1::RenderResponse>(write)));
}

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/messages", ServeMessages},
    {"POST", "/v1/messages/count_tokens", ServeCountTokens},
});

constexpr ApiNames kNames = [] {
  ApiNames names = kHttpNames;
  names.chat = "at POST /v1/messages";
  return names;
}();

}  // namespace

std::span<const Route> AnthropicDialect::routes() const { return kRoutes; }

const ApiNames& AnthropicDialect::names() const { return kNames; }

std::string AnthropicDialect::ErrorBody(const HttpError& error) const {
  return AnthropicError(error);
}

}  // namespace drover
