#pragma once

#include <string_view>
#include <vector>
#include "config/settings.h"
#include "daemon/chat/prompt/format.h"
#include "daemon/service/request.h"
#include "lib/errors/failure.h"

namespace drover {

enum class Work { kTokenize, kComplete, kChat, kEmbed, kRerank, kDecide, kLoad };

inline Work WorkOf(const GenerateRequest& request) {
  return request.raw ? Work::kComplete : Work::kChat;
}

// Decides which kinds of work a model supports, and builds the error for a request that it does not
// support. The constructor's arguments must outlive this object.
class Capabilities {
 public:
  // If `format` is null, the model is assumed to have a working chat template.
  Capabilities(const ModelSettings& settings, const wire::ModelDescription& model,
               const ChatFormat* format)
      : settings_(settings), model_(model), format_(format) {}

  bool Can(Work work) const;
  // Whether it takes images in that kind of work.
  bool CanSee(Work work) const;
  std::vector<v1::Capability> List() const;

  // An error names the model, says what the model can do, and suggests only an endpoint that works
  // for that model.
  absl::Status Check(Work work, const RequestHead& head) const;
  // The same for images. The error names `field`, which holds the request's first image.
  absl::Status CheckSees(Work work, const std::string& field, const RequestHead& head) const;
  absl::Status Refuse(Reason reason, std::string_view what, const RequestHead& head) const;

 private:
  std::string WhatItDoes(const ApiNames& names) const;

  const ModelSettings& settings_;
  const wire::ModelDescription& model_;
  const ChatFormat* format_;
};

}  // namespace drover
