// Reads the content of messages, which has the same forms in every dialect.
#pragma once

#include <span>

#include "daemon/frontend/http/body_field.h"
#include "daemon/service/request.h"

namespace drover {

// Appends parts to a message: images, text that follows text on a new line, and thinking to its
// reasoning. The first part of any other kind is noted in `request.media`.
void ReadParts(std::span<const BodyField> parts, v1::Message& message, GenerateRequest& request);
// The same for a string or a list of parts.
void ReadContent(const BodyField& content, v1::Message& message, GenerateRequest& request);

// Adds a message. But if `role` and the last message's role are "assistant", returns that message,
// since some APIs send the parts of one turn separately.
v1::Message& MessageFor(std::string_view role, v1::ChatRequest& chat);

}  // namespace drover
