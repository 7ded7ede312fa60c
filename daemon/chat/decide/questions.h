// Validates the questions of a Decide request and computes their answers, for any kind of model.
// Does no I/O.
#pragma once

#include <span>
#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "drover/v1/decision.pb.h"

namespace drover {

// Makes the checks that do not need the model. An error names the question.
absl::Status CheckQuestions(const v1::DecideRequest& request);

// Adds the question's id to an error's message and parameter. OK is returned unchanged.
absl::Status OfQuestion(const v1::Question& question, const absl::Status& status);

// The question's options, in the order of Decision.probabilities. A yes/no question always gets
// "true" and "false".
std::vector<v1::Option> OptionsOf(const v1::Question& question);

// For each option, the index of the classifier's label that it names.
absl::StatusOr<std::vector<int>> MatchLabels(const v1::Question& question,
                                             const std::vector<std::string>& labels);

// `logits` has one value for each option.
v1::Decision DecisionOf(const v1::Question& question, std::span<const float> logits);

}  // namespace drover
