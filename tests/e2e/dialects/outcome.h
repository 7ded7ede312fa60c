// One request in each API, and what a client learns from its reply.
#pragma once

#include <optional>

#include "tests/support/http.h"

namespace drover::test {

struct Outcome {
  // Only the members in `keys`, or with none, all but `resumes`.
  Json ToJson(const std::vector<std::string>& keys = {}) const;

  std::string reasoning;
  std::string text;
  std::string calls;
  std::string finish;      // Or the reason of the failure.
  std::string stop;        // The stop string that matched.
  std::vector<int> usage;  // The tokens of the prompt and of the reply.
  int reasoning_tokens = 0;
  std::vector<int> prompt_ids;
  std::vector<int> ids;
  std::vector<float> logprobs;
  int resumes = 0;
};

struct DialectClient {
  std::string name;
  // The members of an Outcome that the API reports. Empty for all.
  std::vector<std::string> reports;
  // Sends the equivalent of a chat completion or a completion. Returns nothing if the API has none.
  // Fails the test if the events of a stream are out of order.
  std::optional<Outcome> (*ask)(HttpClient http, Json body, bool stream);
};

const std::vector<DialectClient>& DialectClients();

}  // namespace drover::test
