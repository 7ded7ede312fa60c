#include "daemon/chat/decide/forward.h"

#include <cmath>
#include "daemon/chat/decide/questions.h"
#include "daemon/chat/json/json.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"
#include "proto/wire.h"

namespace drover {
namespace {

// The logarithm of each option's probability. Empty if one is missing, or they are not valid
// probabilities.
std::vector<float> LogitsOf(const v1::Question& question, const OrderedJson& answer) {
  std::vector<OrderedJson> values;
  if (question.type() == v1::QUESTION_TYPE_YES_NO) {
    const OrderedJson& yes = Field(answer, "noul");
    values = {yes, yes.is_number() ? OrderedJson(1 - yes.get<double>()) : yes};
  } else {
    for (const v1::Option& option : question.options()) {
      values.push_back(
          Field(Field(answer, "probabilities"), question.type() == v1::QUESTION_TYPE_SCORE
                                                    ? absl::StrCat(values.size())
                                                    : option.label()));
    }
  }
  std::vector<float> logits;
  bool any = false;
  for (const OrderedJson& value : values) {
    if (!value.is_number() || value < 0 || value > 1) return {};
    any = any || value > 0;
    logits.push_back(std::log(value.get<float>()));
  }
  return any ? logits : std::vector<float>();
}

}  // namespace

std::string SystemOneBody(const v1::DecideRequest& request) {
  OrderedJson questions;
  for (const v1::Question& question : request.questions()) {
    const bool score = question.type() == v1::QUESTION_TYPE_SCORE;
    OrderedJson& out = questions[question.id()] = {
        {"type", score                                         ? "score"
                 : question.type() == v1::QUESTION_TYPE_CHOICE ? "choice"
                                                               : "noul"}};
    if (!question.instructions().empty()) out["instructions"] = question.instructions();
    for (const v1::Option& option : question.options()) {
      const std::string& description = option.description();
      if (score) {
        out["criteria"].push_back(
            absl::StrCat(option.label(), description.empty() ? "" : ": ", description));
      } else {
        out["criteria"][option.label()] =
            description.empty() ? OrderedJson() : OrderedJson(description);
      }
    }
  }
  return OrderedJson{{"state", request.state()}, {"questions", questions}}.dump();
}

absl::StatusOr<v1::DecideResponse> ReadSystemOne(const v1::DecideRequest& request,
                                                 std::string_view body) {
  const OrderedJson json = ParseObject(body, "it").value_or(OrderedJson());
  v1::DecideResponse response;
  for (const v1::Question& question : request.questions()) {
    const std::vector<float> logits =
        LogitsOf(question, Field(Field(json, "answers"), question.id()));
    if (logits.empty())
      return Failure(Reason::kInternal, "the server's response has no probabilities for question ",
                     Quoted(question.id()), ": ", Printable(body, 300));
    *response.add_decisions() = DecisionOf(question, logits);
  }
  const OrderedJson& tokens = Field(Field(json, "usage"), "input_tokens");
  response.mutable_usage()->set_estimated(!tokens.is_number_unsigned());
  response.mutable_usage()->set_prompt_tokens(tokens.is_number_unsigned()
                                                  ? tokens.get<int>()
                                                  : wire::EstimateTokens(request.ByteSizeLong()));
  return response;
}

}  // namespace drover
