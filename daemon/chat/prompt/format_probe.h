#pragma once

#include "daemon/chat/prompt/template_traits.h"

namespace drover {

// Derives a model's reply format from what its chat template writes for probe conversations.
// `answer_close` and `calls_close` still include the end of the turn. `call` is empty if the
// template writes no calls, or if the calls that it writes do not parse back.
v1::ReplyFormat LearnReplyFormat(const TemplateProbe& probe, const TemplateTraits& traits);

}  // namespace drover
