#include "daemon/service/capabilities.h"

#include <array>
#include "lib/text/display.h"

namespace drover {

bool Capabilities::Can(Work work) const {
  const bool generates = model_.output() == wire::OUTPUT_UNSPECIFIED;
  const wire::Input input = model_.input();
  const bool has_ids = input == wire::INPUT_UNSPECIFIED;
  const bool takes_prompt = has_ids || input == wire::INPUT_PROMPT;
  const bool has_template = !takes_prompt || format_ == nullptr || format_->status().ok();
  switch (work) {
    case Work::kLoad:
      return true;
    case Work::kTokenize:
      return has_ids;
    case Work::kComplete:
      return generates && !settings_.decide_only && takes_prompt;
    case Work::kChat:
      return generates && !settings_.decide_only && has_template;
    case Work::kEmbed:
      return model_.output() == wire::OUTPUT_EMBEDDING;
    case Work::kRerank:
      return model_.output() == wire::OUTPUT_SCORE;
    case Work::kDecide:
      break;
  }
  if (!has_ids) return settings_.decide_only;
  return model_.output() == wire::OUTPUT_LABELS || (generates && has_template);
}

// A vendor's server has no standard way to take an image with a decision.
bool Capabilities::CanSee(Work work) const {
  return model_.vision() && model_.output() == wire::OUTPUT_UNSPECIFIED &&
         (work != Work::kDecide || model_.input() == wire::INPUT_UNSPECIFIED);
}

absl::Status Capabilities::CheckSees(Work work, const std::string& field,
                                     const RequestHead& head) const {
  if (CanSee(work)) return absl::OkStatus();
  return WithParam(Refuse(Reason::kUnsupported, "read an image", head), field);
}

std::vector<v1::Capability> Capabilities::List() const {
  std::vector<v1::Capability> list;
  const auto add = [&](v1::Capability capability, bool has) {
    if (has) list.push_back(capability);
  };
  const bool chats = Can(Work::kChat) && format_ != nullptr;
  add(v1::CAPABILITY_GENERATE, Can(Work::kComplete));
  add(v1::CAPABILITY_CHAT, chats);
  add(v1::CAPABILITY_TOKEN_IDS, Can(Work::kTokenize));
  add(v1::CAPABILITY_RESUME, model_.can_resume());
  add(v1::CAPABILITY_GRAMMAR, Can(Work::kComplete) && Can(Work::kTokenize));
  add(v1::CAPABILITY_TOOLS, chats);
  add(v1::CAPABILITY_REASONING, chats && !format_->reply_format().reasoning_close().empty());
  add(v1::CAPABILITY_EMBED, Can(Work::kEmbed));
  add(v1::CAPABILITY_RERANK, Can(Work::kRerank));
  add(v1::CAPABILITY_DECIDE, Can(Work::kDecide));
  add(v1::CAPABILITY_VISION,
      (chats && CanSee(Work::kChat)) || (Can(Work::kDecide) && CanSee(Work::kDecide)));
  return list;
}

std::string Capabilities::WhatItDoes(const ApiNames& names) const {
  if (Can(Work::kChat))
    return absl::StrCat("it answers text", model_.vision() ? " and images" : "", " with text, ",
                        names.chat);
  if (Can(Work::kEmbed)) return absl::StrCat("it makes embeddings, ", names.embed);
  if (Can(Work::kRerank)) return absl::StrCat("it ranks documents, ", names.rerank);
  if (Can(Work::kDecide)) return absl::StrCat("it only decides, ", names.decide);
  if (model_.output() != wire::OUTPUT_UNSPECIFIED)
    return "it is an encoder, and has neither a head to decide with nor pooling to embed with";
  const std::string why(format_ != nullptr ? format_->status().message() : "");
  if (Can(Work::kComplete)) return absl::StrCat(why, "; it continues raw text, ", names.complete);
  return "it is set to only decide, but has no head to decide with, and " + why;
}

absl::Status Capabilities::Refuse(Reason reason, std::string_view what,
                                  const RequestHead& head) const {
  return Failure(reason, "model ", Quoted(settings_.name), " cannot ", what, ": ",
                 WhatItDoes(*head.names));
}

absl::Status Capabilities::Check(Work work, const RequestHead& head) const {
  if (Can(work)) return absl::OkStatus();
  Reason reason = Reason::kUnsupported;
  if (work == Work::kChat || work == Work::kComplete) {
    if (Can(Work::kComplete)) {
      reason = ReasonOf(format_->status()).reason;
    } else if (!Can(Work::kChat) && !Can(Work::kEmbed) && !Can(Work::kRerank)) {
      reason = Reason::kDecisionOnly;
    }
  }
  constexpr auto kVerbs =
      std::to_array({"tokenize", "complete text", "chat", "embed", "rerank", "decide"});
  return WithParam(Refuse(reason, kVerbs[static_cast<size_t>(work)], head), "model");
}

}  // namespace drover
