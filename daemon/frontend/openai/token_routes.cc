// /v1/bridge, /tokenize and /detokenize.
#include "absl/strings/str_join.h"
#include "daemon/frontend/openai/chat_request.h"
#include "daemon/frontend/openai/routes.h"
#include "lib/errors/macros.h"
#include "lib/text/utf8.h"

namespace drover {

absl::Status ServeBridge(RouteContext& call) {
  call.body().Required("previous");
  GenerateRequest request = ReadChat(call.body(), call.Head());
  RETURN_IF_ERROR(call.error());
  const auto write = [](const v1::BridgeResponse& response) {
    return Dump({{"prompt_token_ids", response.ids()}, {"added_from", response.added_from()}});
  };
  return call.Started(
      Bridge(call.service(), std::move(request), call.AnswerWith<v1::BridgeResponse>(write)));
}

// Accepts the request formats of both llama-server (`content`) and vLLM (`prompt`), each with its
// own defaults.
absl::Status ServeTokenize(RouteContext& call) {
  const BodyField body = call.body();
  const BodyField text = body.Either("content", "prompt");
  GenerateRequest request{call.Head()};
  if (body["messages"]) {
    if (text) text.Fail("cannot be combined with messages");
    request = ReadChat(body, request.head);
  } else {
    if (!text) text.Fail("is required, or else `prompt` or `messages`");
    request.raw =
        RawText{text.Text(),
                body.Either("add_special", "add_special_tokens").Bool().value_or(!body["content"]),
                body["parse_special"].Bool().value_or(true)};
  }
  const bool with_pieces = body["with_pieces"].Bool().value_or(false);
  RETURN_IF_ERROR(call.error());
  const auto write = [with_pieces](const v1::RenderResponse& response) {
    // Written as text, because a million tokens would take hundreds of megabytes as JSON values.
    auto add = [&, index = 0](std::string* out, int32_t id) mutable {
      if (!with_pieces) return absl::StrAppend(out, id);
      const std::string& piece = response.pieces(index++);
      *out +=
          Dump({{"id", id},
                {"piece", ToValidUtf8(piece) == piece
                              ? OrderedJson(piece)
                              : OrderedJson(std::vector<uint8_t>(piece.begin(), piece.end()))}});
    };
    return absl::StrCat(R"({"tokens":[)", absl::StrJoin(response.ids(), ",", add), R"(],"count":)",
                        response.ids_size(), "}");
  };
  return call.Started(Render(call.service(), std::move(request), with_pieces,
                             call.AnswerWith<v1::RenderResponse>(write)));
}

absl::Status ServeDetokenize(RouteContext& call) {
  std::vector<int32_t> ids = call.body().Required("tokens").Ids();
  const bool skip_special = call.body()["skip_special"].Bool().value_or(false);
  RequestHead head = call.Head();
  RETURN_IF_ERROR(call.error());
  const auto write = [](const std::string& text) {
    return Dump({{"content", text}, {"prompt", text}});
  };
  return call.Started(Detokenize(call.service(), std::move(head), std::move(ids), skip_special,
                                 call.AnswerWith<std::string>(write)));
}

}  // namespace drover
