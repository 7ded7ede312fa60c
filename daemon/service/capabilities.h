#pragma once

#include <string_view>
#include <vector>
#include "config/settings.h"
#include "daemon/chat/prompt/format.h"
#include "daemon/service/request.h"
#include "lib/errors/failure.h"

namespace drover {

enum class Work { kTokenize, kComplete, kChat, kEmbed, kRerank, kDecide };

// What one model can do, and how a request for something else is told so.
class Capabilities {
 public:
  // Without a `format`, the model is taken to have a working chat template.
  Capabilities(const ModelSettings& settings, const wire::ModelDescription& model,
               const ChatFormat* format)
      : settings_(settings), model_(model), format_(format) {}

  bool Can(Work work) const;
  std::vector<v1::Capability> List() const;

  // A refusal names the model, says what it does, and points only to where that works.
  absl::Status Check(Work work, const RequestHead& head) const;
  absl::Status Refuse(Reason reason, std::string_view what, const RequestHead& head) const;

 private:
  std::string WhatItDoes(const ApiNames& names) const;

  const ModelSettings& settings_;
  const wire::ModelDescription& model_;
  const ChatFormat* format_;
};

}  // namespace drover
