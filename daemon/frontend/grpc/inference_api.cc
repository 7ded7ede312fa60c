#include "daemon/frontend/grpc/inference_api.h"

#include "daemon/frontend/grpc/reactors.h"
#include "daemon/frontend/grpc/requests.h"
#include "daemon/service/continuation.h"
#include "daemon/service/inference.h"
#include "daemon/service/reply_parts.h"
#include "drover/v1/inference.grpc.pb.h"
#include "lib/errors/failure.h"

namespace drover {
namespace {

using Context = grpc::CallbackServerContext;

// Merges the deltas that are queued for a slow client into one message.
template <typename Response>
std::optional<size_t> MergeParts(Response& first, Response& second) {
  second.clear_request_id();
  const size_t added = second.ByteSizeLong();
  TextOf(first) += std::exchange(TextOf(second), {});
  if constexpr (requires { first.reasoning(); }) {
    *first.mutable_reasoning() += std::exchange(*second.mutable_reasoning(), {});
  }
  *first.mutable_continuation() += std::exchange(*second.mutable_continuation(), {});
  first.MergeFrom(second);
  if (first.has_finish()) first.clear_continuation();
  return added;
}

class InferenceApi final : public v1::InferenceService::CallbackService {
 public:
  InferenceApi(const ServiceContext& service, const ApiKeyAuth& auth,
               std::atomic<int>& open_replies)
      : service_(service), auth_(auth), open_replies_(open_replies) {}

  grpc::ServerUnaryReactor* Chat(Context* context, const v1::ChatRequest* request,
                                 v1::ChatResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Whole(context, *request, response);
  }

  grpc::ServerWriteReactor<v1::StreamChatResponse>* StreamChat(
      Context* context, const v1::StreamChatRequest* request) override {
    if (auto* refusal = Refusal<v1::StreamChatResponse>(auth_, context, kInference)) return refusal;
    return Streamed<v1::StreamChatResponse>(context, *request);
  }

  grpc::ServerUnaryReactor* Complete(Context* context, const v1::CompleteRequest* request,
                                     v1::CompleteResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Whole(context, *request, response);
  }

  grpc::ServerWriteReactor<v1::StreamCompleteResponse>* StreamComplete(
      Context* context, const v1::StreamCompleteRequest* request) override {
    if (auto* refusal = Refusal<v1::StreamCompleteResponse>(auth_, context, kInference))
      return refusal;
    return Streamed<v1::StreamCompleteResponse>(context, *request);
  }

  grpc::ServerUnaryReactor* Render(Context* context, const v1::RenderRequest* request,
                                   v1::RenderResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Relay(context, response, [&](const std::string& id, const auto& done) {
      return drover::Render(service_,
                            ToInternal(request->chat(), HeadOf(context, request->chat(), id)),
                            /*want_pieces=*/true, done);
    });
  }

  grpc::ServerUnaryReactor* Bridge(Context* context, const v1::BridgeRequest* request,
                                   v1::BridgeResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Relay(context, response, [&](const std::string& id, const auto& done) {
      return drover::Bridge(
          service_, ToInternal(request->chat(), HeadOf(context, request->chat(), id)), done);
    });
  }

  grpc::ServerUnaryReactor* Embed(Context* context, const v1::EmbedRequest* request,
                                  v1::EmbedResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Relay(context, response, [&](const std::string& id, const auto& done) {
      return drover::Embed(service_, HeadOf(context, *request, id), *request, BareIds::kUsedAsGiven,
                           done);
    });
  }

  grpc::ServerUnaryReactor* Rerank(Context* context, const v1::RerankRequest* request,
                                   v1::RerankResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Relay(context, response, [&](const std::string& id, const auto& done) {
      return drover::Rerank(service_, HeadOf(context, *request, id), *request, done);
    });
  }

  grpc::ServerUnaryReactor* Decide(Context* context, const v1::DecideRequest* request,
                                   v1::DecideResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Relay(context, response, [&](const std::string& id, const auto& done) {
      return drover::Decide(service_, HeadOf(context, *request, id), *request, /*image_names=*/{},
                            done);
    });
  }

  grpc::ServerUnaryReactor* Tokenize(Context* context, const v1::TokenizeRequest* request,
                                     v1::TokenizeResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Answer<v1::RenderResponse>(
        context,
        [&](UnaryReactor& call, const Done<v1::RenderResponse>& done) {
          GenerateRequest internal{.head = HeadOf(context, *request, call.id())};
          *internal.chat.mutable_messages() = request->messages();
          if (request->messages().empty()) {
            internal.raw =
                RawText{request->text(), request->add_special(), request->parse_special()};
          } else if (!request->text().empty()) {
            return done(
                Failure(Reason::kInvalidArgument, "give either text or messages, not both"));
          }
          call.SetCancelHandle(
              drover::Render(service_, std::move(internal), /*want_pieces=*/false, done));
        },
        [response](const std::string& id, const v1::RenderResponse& rendered) {
          response->set_request_id(id);
          *response->mutable_ids() = rendered.ids();
        });
  }

  grpc::ServerUnaryReactor* Detokenize(Context* context, const v1::DetokenizeRequest* request,
                                       v1::DetokenizeResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference)) return refusal;
    return Answer<std::string>(
        context,
        [&](UnaryReactor& call, const Done<std::string>& done) {
          call.SetCancelHandle(drover::Detokenize(service_, HeadOf(context, *request, call.id()),
                                                  {request->ids().begin(), request->ids().end()},
                                                  request->skip_special(), done));
        },
        [response](const std::string& id, const std::string& text) {
          response->set_request_id(id);
          response->set_text(text);
        });
  }

  grpc::ServerUnaryReactor* ListModels(Context* context, const v1::ListModelsRequest* /*request*/,
                                       v1::ListModelsResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference | kMonitor)) return refusal;
    return AnswerWith(context, response,
                      [&](const auto& done) { drover::ListModels(service_, done); });
  }

  grpc::ServerUnaryReactor* ShowModel(Context* context, const v1::ShowModelRequest* request,
                                      v1::ShowModelResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kInference | kMonitor)) return refusal;
    return AnswerWith(context, response, [&](const auto& done) {
      drover::ShowModel(service_, request->model(), done);
    });
  }

 private:
  template <typename Request>
  RequestHead HeadOf(const Context* context, const Request& request, const std::string& id) const {
    return RequestHeadOf(request, id, auth_.IdOf(AuthorizationOf(context)));
  }

  // For work that can be cancelled, and whose result is the response.
  template <typename Response, typename Start>
  grpc::ServerUnaryReactor* Relay(Context* context, Response* response, const Start& start) {
    const auto call = UnaryReactor::Open(context, &open_replies_);
    call->SetCancelHandle(start(call->id(), [call, response](absl::StatusOr<Response> result) {
      if (result.ok()) *response = std::move(*result);
      call->End(result.status());
    }));
    return call.get();
  }

  template <typename Request, typename Response>
  grpc::ServerUnaryReactor* Whole(Context* context, const Request& request, Response* response) {
    const auto call = UnaryReactor::Open(context, &open_replies_);
    const auto on_end = [call, response](Delta all, const absl::StatusOr<v1::Finish>& finish) {
      if (finish.ok()) *response = ToResponse<Response>(call->id(), std::move(all), &*finish);
      call->End(finish.status());
    };
    call->SetCancelHandle(Generate(
        service_, ToInternal(request, HeadOf(context, request, call->id())), {.on_end = on_end}));
    return call.get();
  }

  template <typename Response, typename Request>
  grpc::ServerWriteReactor<Response>* Streamed(Context* context, const Request& request) {
    const auto call =
        StreamReactor<Response>::Open(context, service_.settings.Get()->limits.stream_buffer,
                                      MergeParts<Response>, &open_replies_);
    const auto on_delta = [call](Delta delta) {
      return call->Send(ToResponse<Response>(call->id(), std::move(delta), nullptr));
    };
    const auto on_end = [call](Delta rest, const absl::StatusOr<v1::Finish>& finish) {
      if (finish.ok()) call->Send(ToResponse<Response>(call->id(), std::move(rest), &*finish));
      call->End(finish.status());
    };
    ReplySink sink{on_delta, on_end};
    if (request.keep_alive()) sink.on_silence = [on_delta] { on_delta({}); };
    GenerateRequest internal = ToInternal(request, HeadOf(context, request, call->id()));
    if (const absl::Status status = ParseContinuation(request.continuation(), internal);
        status.ok()) {
      call->SetCancelHandle(Generate(service_, std::move(internal), std::move(sink)));
    } else {
      call->End(status);
    }
    return call.get();
  }

  ServiceContext service_;
  const ApiKeyAuth& auth_;
  std::atomic<int>& open_replies_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceApi(const ServiceContext& service,
                                                const ApiKeyAuth& auth,
                                                std::atomic<int>& open_replies) {
  return std::make_unique<InferenceApi>(service, auth, open_replies);
}

}  // namespace drover
