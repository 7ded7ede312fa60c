#include "daemon/chat/decide/questions.h"

#include <algorithm>
#include <cmath>
#include <set>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr int kMaxQuestions = 256;
constexpr int kMaxChoices = 255;
constexpr int kMaxLevels = 10;

absl::Status CheckOptions(const v1::Question& question) {
  const int count = question.options_size();
  const bool score = question.type() == v1::QUESTION_TYPE_SCORE;
  const bool yes_no = question.type() == v1::QUESTION_TYPE_YES_NO;
  if (!score && !yes_no && question.type() != v1::QUESTION_TYPE_CHOICE) {
    return Failure(Reason::kInvalidArgument, "it needs a type");
  }
  if (const int most = score ? kMaxLevels : kMaxChoices; !yes_no && (count < 2 || count > most)) {
    return Failure(Reason::kInvalidArgument, "it needs 2 to ", most, score ? " levels" : " options",
                   ", not ", count);
  }
  std::set<std::string_view> labels;
  for (const v1::Option& option : question.options()) {
    if (yes_no && option.label() != "true" && option.label() != "false") {
      return Failure(Reason::kInvalidArgument,
                     R"(its options can only be "true" and "false", not )", Quoted(option.label()));
    }
    if (absl::StripAsciiWhitespace(option.label()).empty())
      return Failure(Reason::kInvalidArgument, "an option has no label");
    if (!labels.insert(option.label()).second)
      return Failure(Reason::kInvalidArgument, "it has the option ", Quoted(option.label()),
                     " twice");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status OfQuestion(const v1::Question& question, const absl::Status& status) {
  if (status.ok()) return status;
  return WithParam(WithContext(status, "question " + Quoted(question.id())),
                   "questions." + Printable(question.id(), 200));
}

absl::Status CheckQuestions(const v1::DecideRequest& request) {
  if (request.questions().empty() || request.questions_size() > kMaxQuestions) {
    return BadParam("questions", "must hold 1 to ", kMaxQuestions, " questions, not ",
                    request.questions_size());
  }
  std::set<std::string_view> ids;
  for (const v1::Question& question : request.questions()) {
    if (question.id().empty() || !ids.insert(question.id()).second) {
      return OfQuestion(question,
                        Failure(Reason::kInvalidArgument, "each question needs an id of its own"));
    }
    RETURN_IF_ERROR(OfQuestion(question, CheckOptions(question)));
  }
  return absl::OkStatus();
}

std::vector<v1::Option> OptionsOf(const v1::Question& question) {
  if (question.type() != v1::QUESTION_TYPE_YES_NO)
    return {question.options().begin(), question.options().end()};
  std::vector<v1::Option> options(2);
  options[0].set_label("true");
  options[1].set_label("false");
  for (const v1::Option& given : question.options())
    options[given.label() == "true" ? 0 : 1] = given;
  return options;
}

absl::StatusOr<std::vector<int>> MatchLabels(const v1::Question& question,
                                             const std::vector<std::string>& labels) {
  const bool yes_no = question.type() == v1::QUESTION_TYPE_YES_NO;
  std::vector<int> indices;
  for (const v1::Option& option : OptionsOf(question)) {
    std::vector<std::string> names = {option.label()};
    if (yes_no)
      names = {option.description(), option.label(), option.label() == "true" ? "yes" : "no"};
    auto found = std::ranges::find(labels, names[0]);
    for (size_t i = 0; i < names.size() && found == labels.end(); ++i) {
      found = std::ranges::find_if(labels, [&](const std::string& label) {
        return absl::EqualsIgnoreCase(label, names[i]);
      });
    }
    if (found == labels.end() || std::ranges::count(indices, found - labels.begin()) > 0) {
      return Failure(Reason::kInvalidArgument,
                     "this model is a classifier, and decides only among its own labels (",
                     Printable(absl::StrJoin(labels, ", "), 500), "); ",
                     yes_no ? R"(describe "true" and "false" with one of them each)"
                            : Quoted(option.label()) + " must be one of them, used once");
    }
    indices.push_back(static_cast<int>(found - labels.begin()));
  }
  return indices;
}

v1::Decision DecisionOf(const v1::Question& question, std::span<const float> logits) {
  const auto best = std::ranges::max_element(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - *best);
  v1::Decision decision;
  decision.set_id(question.id());
  decision.set_choice(OptionsOf(question)[best - logits.begin()].label());
  double entropy = 0;
  double mean = 0;
  for (const double logit : logits) {
    const double probability = std::exp(logit - *best) / total;
    if (probability > 0) entropy -= probability * std::log(probability);
    mean += decision.probabilities_size() * probability;
    decision.add_probabilities(probability);
  }
  decision.set_confidence(std::clamp(1 - entropy / std::log(logits.size()), 0.0, 1.0));
  if (question.type() == v1::QUESTION_TYPE_SCORE) decision.set_score(mean);
  return decision;
}

}  // namespace drover
