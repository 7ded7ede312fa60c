// The inference operations behind the gRPC and HTTP endpoints. Each function is safe on any thread
// and returns at once. Its result is delivered exactly once, possibly before the function returns.
#pragma once

#include "daemon/service/flow.h"
#include "daemon/service/request.h"
#include "drover/v1/inference.pb.h"

namespace drover {

CancelHandle Generate(const ServiceContext& service, GenerateRequest request, ReplySink sink);

// Returns the prompt that Generate() would use, as text and as token ids.
CancelHandle Render(const ServiceContext& service, GenerateRequest request, bool want_pieces,
                    Done<v1::RenderResponse> done);

// Like Render(), for a request with a previous turn: keeps that turn's token ids, and appends the
// ids of the new messages.
CancelHandle Bridge(const ServiceContext& service, GenerateRequest request,
                    Done<v1::BridgeResponse> done);

// What Embed() does with token ids that lack the model's special tokens, without `add_special`.
enum class BareIds { kUsedAsGiven, kRefused };

// These take the model, the priority and the cache options from `head`, and not from the request.
CancelHandle Embed(const ServiceContext& service, RequestHead head, v1::EmbedRequest request,
                   BareIds bare_ids, Done<v1::EmbedResponse> done);
CancelHandle Rerank(const ServiceContext& service, RequestHead head, v1::RerankRequest request,
                    Done<v1::RerankResponse> done);
CancelHandle Decide(const ServiceContext& service, RequestHead head, v1::DecideRequest request,
                    const ImageNames& image_names, Done<v1::DecideResponse> done);

CancelHandle Detokenize(const ServiceContext& service, RequestHead head, std::vector<int32_t> ids,
                        bool skip_special, Done<std::string> done);

// Waits until a worker has the model loaded, and gives the model's name.
CancelHandle LoadModel(const ServiceContext& service, RequestHead head, Done<std::string> done);
// Has an on-demand model unloaded as soon as it has no requests.
void ReleaseModel(const ServiceContext& service, std::string name);

struct DescribedModel {
  v1::Model model;
  ModelStatus status;
};

// `done` runs on a task thread.
void DescribeModels(const ServiceContext& service, Done<std::vector<DescribedModel>> done);
// `name` must have come from ResolveModel().
void DescribeModel(const ServiceContext& service, std::string name, Done<DescribedModel> done);
void ListModels(const ServiceContext& service, Done<v1::ListModelsResponse> done);
void ShowModel(const ServiceContext& service, const std::string& model,
               const Done<v1::ShowModelResponse>& done);

}  // namespace drover
