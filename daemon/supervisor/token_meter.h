#pragma once

#include <cstdint>
#include <vector>

#include "proto/wire.h"

namespace drover {

struct TokenCounts {
  uint64_t generated = 0;
  uint64_t prefilled = 0;  // Tokens of prompts and inputs, without prefix cache hits.
};

// Works out from one call's reports how many tokens each step processed. A resumed call prefills
// its prompt and its reply so far again, and both count as prefill.
class TokenMeter {
 public:
  TokenMeter() = default;
  explicit TokenMeter(const wire::Command& command);

  // Adds the call's next step to `counts`. The report must have passed ReportChecker.
  void Count(const wire::Progress& progress, TokenCounts& counts);

 private:
  int input_ = 0;               // The ids that a Generate call starts with.
  int position_ = 0;            // How many of those were counted or cached.
  int estimated_ = 0;           // For an engine without token ids: the prompt, until it is counted.
  std::vector<int> sequences_;  // The lengths of an Encode call's remaining inputs, last first.
};

}  // namespace drover
