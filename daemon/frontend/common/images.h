// Reads images, in the forms of all dialects.
#pragma once

#include "daemon/frontend/http/body_field.h"
#include "daemon/service/request.h"

namespace drover {

// From a string that is base64 or a data URL. Any other URL, and a path, is an error: the daemon
// never fetches or opens what a request names.
v1::Image ReadImageText(const BodyField& text);

// From a part of the type "image_url" (OpenAI's chat), "input_image" (Responses) or "image"
// (Anthropic).
v1::Image ReadImagePart(const BodyField& part);

// `field` is where the image was read from.
void AddImage(v1::Image image, const BodyField& field, v1::Message& message,
              GenerateRequest& request);

}  // namespace drover
