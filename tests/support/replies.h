// Runs a reply through the grammar and the pipeline of a reply format, with no model.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/chat/reply/pipeline.h"

namespace drover::test {

// One format of each kind, by name: "hermes", "xml", "glm", "python", "gemma", "harmony", "mistral"
// and "llama".
const std::map<std::string, std::shared_ptr<const ReplySyntax>>& SampleFormats();

// Whether the grammar matches all of `text`.
bool GrammarAllows(const std::string& grammar, std::string_view text);

// The grammar of a whole reply under these rules.
std::string ReplyGrammarOf(const ReplyRules& rules);

// {"reasoning", "content", "calls": [[name, arguments]], "finish"}, or {"error"}. With `cut`, a
// limit ends the reply at its last piece, and otherwise an end token follows.
OrderedJson ParsedReply(const ReplyRules& rules, const std::vector<std::string>& pieces,
                        bool cut = false);

// ParsedReply() of `text`, if that is the same whole, byte by byte and in seeded random pieces.
// Otherwise {"differs"}.
OrderedJson ParsedHoweverCut(const ReplyRules& rules, const std::string& text);

}  // namespace drover::test
