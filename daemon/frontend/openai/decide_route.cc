// /v1/systemone.
#include "daemon/frontend/common/images.h"
#include "daemon/frontend/openai/routes.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

v1::Question ReadQuestion(const std::string& id, const BodyField& in) {
  v1::Question question;
  question.set_id(id);
  question.set_instructions(in["instructions"].TextOrJson());
  const BodyField type = in.Required("type");
  if (type.json() == "score") {
    question.set_type(v1::QUESTION_TYPE_SCORE);
    for (const BodyField& level : in.Required("criteria").Items())
      question.add_options()->set_label(level.TextOrJson());
    return question;
  }
  if (type.json() != "choice" && type.json() != "noul") type.Expected("choice, noul or score");
  question.set_type(type.json() == "noul" ? v1::QUESTION_TYPE_YES_NO : v1::QUESTION_TYPE_CHOICE);
  const BodyField criteria = type.json() == "noul" ? in["criteria"] : in.Required("criteria");
  if (criteria && !criteria.json().is_object()) {
    criteria.Expected("an object from labels to their descriptions");
    return question;
  }
  for (const auto& item : criteria.json().items()) {
    v1::Option& option = *question.add_options();
    option.set_label(item.key());
    option.set_description(item.value().is_string() ? item.value().get<std::string>()
                           : item.value().is_null() ? ""
                                                    : Dump(item.value()));
  }
  return question;
}

OrderedJson AnswerJson(const v1::Question& question, const v1::Decision& decision) {
  if (question.type() == v1::QUESTION_TYPE_YES_NO)
    return {{"type", "noul"}, {"noul", decision.probabilities(0)}};
  const bool score = question.type() == v1::QUESTION_TYPE_SCORE;
  OrderedJson answer = score ? OrderedJson{{"type", "score"}, {"score", decision.score()}}
                             : OrderedJson{{"type", "choice"}, {"choice", decision.choice()}};
  for (int i = 0; i < question.options_size(); ++i) {
    const std::string& label = question.options(i).label();
    answer["probabilities"][score ? absl::StrCat(i) : label] = decision.probabilities(i);
    if (score) answer["legend"][absl::StrCat(i)] = label;
  }
  answer["confidence"] = decision.confidence();
  return answer;
}

}  // namespace

absl::Status ServeDecide(RouteContext& call) {
  const BodyField body = call.body();
  v1::DecideRequest request;
  ImageNames image_names;
  for (const BodyField& image : body["images"].Items()) {
    *request.add_images() = image.json().is_object() ? ReadImagePart(image) : ReadImageText(image);
    image_names.push_back(image.name());
  }
  const BodyField state = image_names.empty() ? body.Required("state") : body["state"];
  if (state && !state.json().is_string() && !state.json().is_structured())
    state.Expected("a string, an object or a list");
  const BodyField questions = body.Required("questions");
  if (!questions.json().is_object()) questions.Expected("an object from ids to questions");
  RequestHead head = call.Head();
  RETURN_IF_ERROR(call.error());
  for (const auto& item : questions.json().items())
    *request.add_questions() = ReadQuestion(item.key(), questions[item.key()]);
  RETURN_IF_ERROR(call.error());

  const auto write = [asked = request.questions()](const v1::DecideResponse& response) {
    OrderedJson answers;
    for (int i = 0; i < asked.size(); ++i)
      answers[asked[i].id()] = AnswerJson(asked[i], response.decisions(i));
    OrderedJson usage = {{"input_tokens", response.usage().prompt_tokens()},
                         {"cached_tokens", response.usage().cached_tokens()},
                         {"output_tokens", 0}};
    if (response.usage().estimated()) usage["estimated"] = true;
    return Dump({{"model", response.model()}, {"answers", answers}, {"usage", usage}});
  };
  request.set_state(state.TextOrJson());
  return call.Started(Decide(call.service(), std::move(head), std::move(request), image_names,
                             call.AnswerWith<v1::DecideResponse>(write)));
}

}  // namespace drover
