#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "worker/llama/grammar/automaton.h"

namespace drover::gbnf {

// The rule named `root`.
inline constexpr RuleId kRoot = 0;

// Returns the id of the token whose text is `text`, such as "<think>".
using TokenFinder = std::function<std::optional<int32_t>(std::string_view text)>;

// Compiles a grammar in llama.cpp's GBNF, in linear time. An error gives its line and column.
// A `frame` is a second grammar to match instead, in which the rule `answer` stands for the first.
absl::StatusOr<Automaton> Compile(std::string_view text, const TokenFinder& find_token,
                                  std::string_view frame = "");

}  // namespace drover::gbnf
