// Translates the requests of the gRPC API into the service's.

#pragma once

#include <string>
#include <tuple>
#include <type_traits>

#include "daemon/service/request.h"

namespace drover {

inline constexpr ApiNames kGrpcNames = {.chat = "through Chat",
                                        .complete = "through Complete",
                                        .embed = "through Embed",
                                        .rerank = "through Rerank",
                                        .decide = "through Decide",
                                        .inputs_field = "inputs",
                                        .ids_field = "ids"};

template <typename Request>
GenerateRequest ToInternal(const Request& request, RequestHead head) {
  GenerateRequest internal{std::move(head)};
  if constexpr (std::is_same_v<Request, v1::ChatRequest>) {
    internal.chat = request;
  } else if constexpr (requires { request.messages(); }) {
    // StreamChatRequest starts with the fields of ChatRequest.
    std::ignore = internal.chat.ParseFromString(request.SerializeAsString());
    internal.chat.DiscardUnknownFields();
    internal.calls_in_pieces = request.stream_arguments();
  } else {
    internal.raw = RawText{.text = request.prompt(),
                           .ids = {request.prompt_ids().begin(), request.prompt_ids().end()}};
    internal.chat.set_return_token_ids(request.return_token_ids());
    *internal.chat.mutable_sampling() = request.sampling();
    *internal.chat.mutable_response_format() = request.response_format();
  }
  return internal;
}

template <typename Request>
RequestHead RequestHeadOf(const Request& request, const std::string& id, const std::string& key) {
  RequestHead head{id, request.model(), &kGrpcNames, {.key = key}};
  if constexpr (requires { request.priority(); }) head.claim.priority = request.priority();
  if constexpr (requires { request.cache(); }) head.cache = request.cache();
  return head;
}

}  // namespace drover
