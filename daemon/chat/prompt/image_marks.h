// In a conversation's text, an image is a mark with its number, such as "<image 0>". A mark counts
// only if all of it is trusted (see jinja::Text), so a message's text can never become one.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/chat/jinja/text.h"

namespace drover {

// Images are numbered from 0, in the order in which the request has them.
jinja::Text ImageMark(int image);

struct TextOrImage {
  jinja::Text text;
  std::optional<int> image;  // If set, `text` is empty.
};
// Has no part with an empty text.
std::vector<TextOrImage> SplitAtImages(const jinja::Text& text);

// Replaces each `placeholder` that a template wrote with the mark of the next of `images`. Returns
// nothing unless there is exactly one for each.
std::optional<jinja::Text> WithImageMarks(const jinja::Text& text, std::string_view placeholder,
                                          std::span<const int> images);

}  // namespace drover
