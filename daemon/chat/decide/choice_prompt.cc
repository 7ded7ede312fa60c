#include "daemon/chat/decide/choice_prompt.h"

#include <algorithm>
#include <set>
#include "absl/strings/ascii.h"
#include "daemon/chat/decide/questions.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

// A to Z, then AA to ZZ.
std::vector<std::string> Letters() {
  std::vector<std::string> letters;
  for (char letter = 'A'; letter <= 'Z'; ++letter) letters.emplace_back(1, letter);
  for (int i = 0; i < 26 * 26; ++i) letters.push_back(letters[i / 26] + letters[i % 26]);
  return letters;
}

std::vector<std::string> NaturalMarks(v1::QuestionType type) {
  if (type == v1::QUESTION_TYPE_YES_NO) return {"Yes", "No"};
  if (type == v1::QUESTION_TYPE_SCORE) return {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"};
  return {};
}

std::vector<std::string> AllMarks() {
  std::vector<std::string> marks = Letters();
  for (const v1::QuestionType type : {v1::QUESTION_TYPE_YES_NO, v1::QUESTION_TYPE_SCORE}) {
    std::ranges::copy(NaturalMarks(type), std::back_inserter(marks));
  }
  return marks;
}

std::string QuestionText(const v1::Question& question, const std::vector<std::string>& marks) {
  const std::vector<v1::Option> options = OptionsOf(question);
  const bool plain_yes = marks[0] == "Yes";
  std::string text = question.instructions();
  for (size_t i = 0; i < options.size(); ++i) {
    const std::string& description = options[i].description();
    if (plain_yes && description.empty()) continue;
    absl::StrAppend(&text, text.empty() ? "" : "\n", marks[i],
                    plain_yes ? "" : ". " + options[i].label(), description.empty() ? "" : ": ",
                    description);
  }
  const char* what = plain_yes ? "Yes or No" : marks[0] == "0" ? "the number" : "the letter";
  return absl::StrCat(text, text.empty() ? "" : "\n\n", "Answer with ", what, " only.");
}

}  // namespace

absl::StatusOr<jinja::Text> ChoicePrompt::UpToAnswer(int images, const std::string& text) const {
  Conversation conversation{{MakeMessage("user", "")}};
  for (int i = 0; i < images; ++i) conversation.messages[0].add_parts()->mutable_image();
  conversation.messages[0].add_parts()->set_text(text);
  const std::string answer = UnusedWord(conversation);
  conversation.messages.push_back(MakeMessage("assistant", answer));
  conversation.arguments = {{"enable_thinking", false}, {"add_generation_prompt", false}};
  ASSIGN_OR_RETURN(const jinja::Text whole, format_.Render(conversation, now_));
  const size_t at = whole.bytes().find(answer);
  if (at == std::string::npos)
    return Failure(
        Reason::kUnsupported,
        "the chat template does not write the assistant's text, so the model cannot decide");
  return whole.Slice(0, at);
}

absl::StatusOr<wire::Tokenize> ChoicePrompt::Candidates() const {
  ASSIGN_OR_RETURN(const jinja::Text lead, UpToAnswer(0, "?"));
  const wire::Tokenize cut = format_.PromptOf(lead).pieces;
  const bool after_marker = !cut.pieces().empty() && cut.pieces().rbegin()->has_id();
  // A space belongs to the token of the word after it.
  const std::string space = lead.bytes().ends_with(' ') ? " " : "";
  wire::Tokenize call;
  for (const std::string& mark : AllMarks()) {
    wire::Piece& piece = *call.add_pieces();
    *(after_marker ? piece.mutable_text() : piece.mutable_continued_text()) = space + mark;
  }
  return call;
}

void ChoicePrompt::Learn(const wire::TokenIds& candidates) {
  const std::vector<std::string> marks = AllMarks();
  std::set<int32_t> taken;
  for (int i = 0, begin = 0;
       i < std::min<int>(candidates.ends_size(), static_cast<int>(marks.size()));
       begin = candidates.ends(i++)) {
    if (candidates.ends(i) == begin + 1 && taken.insert(candidates.ids(begin)).second)
      ids_[marks[i]] = candidates.ids(begin);
  }
}

std::vector<std::string> ChoicePrompt::MarksFor(v1::QuestionType type, size_t count) const {
  const auto is_token = [&](const std::string& mark) { return ids_.contains(mark); };
  std::vector<std::string> marks = NaturalMarks(type);
  if (marks.empty() || !std::ranges::all_of(marks, is_token)) marks = Letters();
  std::erase_if(marks, std::not_fn(is_token));
  marks.resize(std::min(marks.size(), count));
  return marks;
}

absl::StatusOr<ChoicePrompt::Asked> ChoicePrompt::Ask(int images, const std::string& state,
                                                      const v1::Question& question) const {
  const size_t count = OptionsOf(question).size();
  const std::vector<std::string> marks = MarksFor(question.type(), count);
  if (marks.size() < count) {
    return Failure(Reason::kUnsupported, "this model's vocabulary can mark only ", marks.size(),
                   " options with one token each, not ", count);
  }
  ASSIGN_OR_RETURN(const jinja::Text text,
                   UpToAnswer(images, absl::StrCat(state, state.empty() ? "" : "\n\n",
                                                   QuestionText(question, marks))));
  Asked asked{format_.PromptOf(text.Slice(0, text.size() - (text.bytes().ends_with(' ') ? 1 : 0)))};
  for (const std::string& mark : marks) asked.mark_ids.push_back(ids_.at(mark));
  return asked;
}

}  // namespace drover
