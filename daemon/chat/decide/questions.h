// Questions and their answers, whichever kind of model decides. No I/O.
#pragma once

#include <span>
#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "drover/v1/decision.pb.h"

namespace drover {

// What can be checked without the model. A failure names the question.
absl::Status CheckQuestions(const v1::DecideRequest& request);

// The same failure, as that of one question.
absl::Status OfQuestion(const v1::Question& question, const absl::Status& status);

// In the order of the answer's probabilities. Those of yes or no are filled in.
std::vector<v1::Option> OptionsOf(const v1::Question& question);

// For each option, the index of the classifier's label that it names.
absl::StatusOr<std::vector<int>> MatchLabels(const v1::Question& question,
                                             const std::vector<std::string>& labels);

// `logits` has one for each option.
v1::Decision DecisionOf(const v1::Question& question, std::span<const float> logits);

}  // namespace drover
