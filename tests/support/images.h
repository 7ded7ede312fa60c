// Images, and tiny vision projectors that run in the real libmtmd.
#pragma once

#include <string>

#include "drover/client.h"
#include "tests/support/models.h"

namespace drover::test {

// A PNG file of coloured blocks, which differ for each seed.
std::string Png(unsigned seed, int width = 96, int height = 64);

// Writes a projector with random weights, for a TestModel of that width, and returns `path`. `kind`
// is "idefics3", with tiles of 32 pixels; "gemma3", whose tokens attend in both directions; or
// "qwen2vl_merger", which takes images of any size.
std::string WriteProjector(const std::string& path, const std::string& kind = "idefics3",
                           int width = 64);

// A model with real attention, and a template that knows image parts.
TestModel VisionModel();

// A request with one user message: the image, and then the text. It asks for logprobs, and for
// exactly `max_tokens` tokens.
v1::StreamChatRequest AskAbout(const std::string& image, const std::string& text,
                               int max_tokens = 12);

}  // namespace drover::test
