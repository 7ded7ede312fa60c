// The two ways in which drover-image ends. Since both exit, a library's error handler can call them
// from anywhere, and nothing needs to be cleaned up.
#pragma once

#include <string_view>

#include "proto/wire.h"

namespace drover::image {

[[noreturn]] void Answer(const wire::DecodedImage& answer);

// `why` completes a sentence that starts with the image's name.
[[noreturn]] void Refuse(std::string_view why);
[[noreturn]] void RefuseAsDamaged(std::string_view format, std::string_view cause);

}  // namespace drover::image
