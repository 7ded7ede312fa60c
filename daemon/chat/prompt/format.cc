#include "daemon/chat/prompt/format.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "daemon/chat/prompt/flatten.h"
#include "daemon/chat/prompt/format_probe.h"
#include "daemon/chat/prompt/image_marks.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

absl::StatusOr<jinja::Template> TemplateOf(const wire::ModelDescription& model) {
  if (model.chat_template().empty()) {
    return Failure(Reason::kUnsupported, "it has no chat template");
  }
  return jinja::Template::Parse(model.chat_template());
}

// All the markers in the format's patterns.
std::string MarkersOf(const v1::ReplyFormat& format) {
  return absl::StrCat(format.reasoning_open(), format.reasoning_close(), format.answer_open(),
                      format.answer_close(), format.next_part(), format.header_tags(),
                      format.calls_open(), format.call(), format.call_separator(),
                      format.calls_close(), format.argument(), format.text_argument(),
                      format.argument_separator(), format.quote());
}

}  // namespace

ChatFormat::ChatFormat(const wire::ModelDescription& model, const v1::ReplyFormat& corrections)
    : template_(TemplateOf(model)),
      markers_(model),
      syntax_(std::make_shared<ReplySyntax>(GenericCallFormat())),
      end_ids_(model.end_ids().begin(), model.end_ids().end()) {
  const auto name = [&](const char* variable, bool present, int32_t id) {
    const wire::Marker* marker = present ? markers_.Find(id) : nullptr;
    special_tokens_.emplace_back(variable, jinja::Text(marker != nullptr ? marker->text() : ""));
  };
  name("bos_token", model.has_bos_id(), model.bos_id());
  name("eos_token", model.has_eos_id(), model.eos_id());

  v1::ReplyFormat format = Learn(model);
  LearnEnds(corrections, format);
  format.MergeFrom(corrections);
  if (corrections.has_call() || corrections.has_calls_open()) format.set_source("config");
  if (const absl::Status valid = CheckReplyFormat(format); !valid.ok()) {
    template_ = Failure(Reason::kTemplateFailed, valid.message());
    return;
  }
  visible_ids_ = ControlIds(MarkersOf(format));
  syntax_ = std::make_shared<ReplySyntax>(format);
  if (model.vision()) image_placeholder_ = LearnImagePlaceholder();
  if (model.tool_template().empty()) return;
  wire::ModelDescription with_tools = model;
  with_tools.set_chat_template(std::exchange(*with_tools.mutable_tool_template(), {}));
  for_tools_ = std::make_unique<ChatFormat>(with_tools, corrections);
  if (!for_tools_->status().ok()) for_tools_.reset();
}

v1::ReplyFormat ChatFormat::Learn(const wire::ModelDescription& model) {
  const TemplateProbe probe{
      .render =
          [&](const Conversation& conversation, const TemplateTraits& traits) {
            return Render(conversation, traits, absl::UnixEpoch()).value_or(jinja::Text()).bytes();
          },
      .mentions =
          [&](std::string_view text) { return absl::StrContains(model.chat_template(), text); },
      .is_token =
          [&](std::string_view text) {
            return std::ranges::count(model.markers(), text, &wire::Marker::text) > 0;
          }};
  traits_ = LearnTraits(probe);
  v1::ReplyFormat format = LearnReplyFormat(probe, traits_);
  format.set_source("template");
  // A model cannot write a marker that holds an end token, and go on.
  if (BeforeEnd(format.call_separator()) != format.call_separator()) format.clear_call_separator();
  if (const std::string start = format.calls_open() + format.call();
      format.call().empty() || BeforeEnd(start) != start) {
    for (const auto clear :
         {&v1::ReplyFormat::clear_argument, &v1::ReplyFormat::clear_text_argument,
          &v1::ReplyFormat::clear_argument_separator, &v1::ReplyFormat::clear_quote})
      (format.*clear)();
    format.MergeFrom(GenericCallFormat());
    traits_.transcribed.calls = true;
    // The template's own account of the tools would ask for another format.
    if (!probe.mentions("<tool_call>")) traits_.transcribed.tools = true;
  }
  // A vendor's program that applies its own template passes on the usual reasoning tags.
  if (model.input() == wire::INPUT_TURN || model.input() == wire::INPUT_BODY) {
    format.set_reasoning_open("<think>");
    format.set_reasoning_close("</think>");
  }
  return format;
}

// A control token that follows the assistant's text ends the reply, unless it is also needed inside
// a reply. The closers are cut at the first such token.
void ChatFormat::LearnEnds(const v1::ReplyFormat& corrections, v1::ReplyFormat& format) {
  const auto between = [&](const Conversation& conversation, std::string_view last_word) {
    const auto text = Render(conversation, traits_, absl::UnixEpoch()).value_or(jinja::Text());
    return TextBetween(text.bytes(), last_word, Sentinel(2));
  };
  v1::ReplyFormat inside = format;
  inside.clear_answer_close();
  inside.clear_calls_close();
  const auto add_ends = [&](const std::vector<int32_t>& ids) {
    inside.MergeFrom(corrections);
    const std::vector<int32_t> needed = ControlIds(MarkersOf(inside));
    for (const int32_t id : ids) {
      if (!IsEnd(id) && std::ranges::count(needed, id) == 0) end_ids_.push_back(id);
    }
  };
  turn_ids_ = ControlIds(between(ProbeTurns({"user", "assistant", "user"}), Sentinel(1)));
  add_ends(turn_ids_);
  if (!traits_.transcribed.calls) {
    // What stands between the calls and a known end token belongs to the reply.
    if (const std::string close = BeforeEnd(format.calls_close()); close != format.calls_close())
      inside.set_calls_close(close);
    Conversation called = ProbeCalls({{{kProbeKey, kProbeText}}});
    called.messages.push_back(MakeMessage("tool", Sentinel(2)));
    add_ends(ControlIds(between(called, kProbeText)));
  }
  for (std::string* closer : {format.mutable_answer_close(), format.mutable_calls_close()})
    *closer = std::string(absl::StripTrailingAsciiWhitespace(BeforeEnd(*closer)));
  absl::StripLeadingAsciiWhitespace(format.mutable_answer_close());
}

std::string ChatFormat::BeforeEnd(const std::string& text) const {
  const std::optional<Markers::Found> end = FirstEnd(jinja::Text(text));
  return end ? text.substr(0, end->at) : text;
}

std::optional<Markers::Found> ChatFormat::FirstEnd(const jinja::Text& text) const {
  std::optional<Markers::Found> found = markers_.Next(text, 0);
  while (found && !IsEnd(found->marker->id())) found = markers_.Next(text, found->end());
  return found;
}

std::vector<int32_t> ChatFormat::ControlIds(std::string_view text) const {
  const wire::Tokenize cut = markers_.Cut(jinja::Text(text));
  std::vector<int32_t> ids;
  for (const wire::Piece& piece : cut.pieces()) {
    if (piece.has_id() && markers_.Find(piece.id())->control()) ids.push_back(piece.id());
  }
  return ids;
}

std::string ChatFormat::LearnImagePlaceholder() const {
  Conversation conversation = ProbeTurns({"user"});
  conversation.messages[0].add_parts()->mutable_image();
  conversation.messages[0].add_parts()->set_text(Sentinel(1));
  std::vector<int> images;
  const auto text = RunTemplate(conversation, traits_, absl::UnixEpoch(), &images);
  const std::string between = text.ok() ? TextBetween(text->bytes(), Sentinel(0), Sentinel(1)) : "";
  // A template that expects a string prints the list.
  return absl::StrContains(between, "type") ? "" : std::string(absl::StripAsciiWhitespace(between));
}

// A template may write a message differently if it has images, so it gets them as parts if it can.
// The worker supplies all the tokens of an image, in place of the template's placeholder.
absl::StatusOr<jinja::Text> ChatFormat::Render(const Conversation& conversation,
                                               const TemplateTraits& traits, absl::Time now) const {
  const auto has_parts = [](const v1::Message& message) { return !message.parts().empty(); };
  if (!image_placeholder_.empty() && std::ranges::any_of(conversation.messages, has_parts)) {
    std::vector<int> images;
    const absl::StatusOr<jinja::Text> text = RunTemplate(conversation, traits, now, &images);
    if (auto marked = text.ok() ? WithImageMarks(*text, image_placeholder_, images) : std::nullopt)
      return *std::move(marked);
  }
  return RunTemplate(conversation, traits, now, nullptr);
}

absl::StatusOr<jinja::Text> ChatFormat::RunTemplate(const Conversation& conversation,
                                                    const TemplateTraits& traits, absl::Time now,
                                                    std::vector<int>* image_parts) const {
  RETURN_IF_ERROR(status());
  ASSIGN_OR_RETURN(jinja::Entries variables,
                   VariablesOf(conversation, traits, reply_format(), image_parts));
  variables.insert(variables.end(), special_tokens_.begin(), special_tokens_.end());
  return template_->Render(variables, now);
}

// A template that refuses a conversation gets it again in ever plainer forms.
absl::StatusOr<jinja::Text> ChatFormat::Render(const Conversation& conversation,
                                               absl::Time now) const {
  absl::StatusOr<jinja::Text> first = Render(conversation, traits_, now);
  if (first.ok()) return first;
  TemplateTraits plainer = traits_;
  plainer.wants_alternation = true;
  plainer.has_repeats = false;
  for (const Transcription parts : {traits_.transcribed,
                                    {true, traits_.transcribed.calls, traits_.transcribed.results},
                                    {true, true, true}}) {
    plainer.transcribed = parts;
    if (absl::StatusOr<jinja::Text> text = Render(conversation, plainer, now); text.ok())
      return text;
  }
  // Some templates refuse their own markers in the assistant's text.
  Conversation escaped = conversation;
  for (v1::Message& message : escaped.messages) {
    if (message.role() != "assistant") continue;
    for (std::string* text : {message.mutable_content(), message.mutable_reasoning()})
      *text = WithMarkersEscaped(*text, {});
  }
  plainer.transcribed = traits_.transcribed;
  absl::StatusOr<jinja::Text> text = Render(escaped, plainer, now);
  return text.ok() ? std::move(text) : std::move(first);
}

absl::StatusOr<RenderedPrompt> ChatFormat::Prompt(const Conversation& conversation,
                                                  absl::Time now) const {
  if (conversation.continues) return Continuation(conversation, now);
  ASSIGN_OR_RETURN(const jinja::Text text, Render(conversation, now));
  return PromptOf(text);
}

absl::StatusOr<RenderedPrompt> ChatFormat::Continuation(Conversation conversation,
                                                        absl::Time now) const {
  v1::Message& last = conversation.messages.back();
  // Clients also prefill reasoning as content, after its opening marker.
  std::string_view reasoning = absl::StripLeadingAsciiWhitespace(last.content());
  const bool opens = absl::ConsumePrefix(&reasoning, reply_format().reasoning_open()) &&
                     !absl::StrContains(reasoning, reply_format().reasoning_close());
  if (opens || last.content().empty()) {
    if (!opens) reasoning = last.reasoning();
    // Templates close a reasoning block, or drop it, so it is added to the prompt here.
    Conversation before = conversation;
    before.messages.pop_back();
    ASSIGN_OR_RETURN(jinja::Text text, Render(before, now));
    const ReplyStart start = StartAfter(text);
    if (!opens && (reasoning.empty() || start == ReplyStart::kAfterReasoning))
      return PromptOf(text);
    if (start != ReplyStart::kInReasoning)
      text.Append(WithoutPlaceholders(reply_format().reasoning_open()));
    text.Append(reasoning, /*untrusted=*/true);
    return PromptOf(text, Markers::kAtStart, ReplyStart::kInReasoning);
  }
  const std::string word = UnusedWord(conversation);
  *last.mutable_content() += word;
  conversation.arguments["add_generation_prompt"] = false;
  ASSIGN_OR_RETURN(const jinja::Text whole, Render(conversation, now));
  const size_t end = whole.bytes().rfind(word);
  if (end == std::string::npos)
    return Failure(Reason::kUnsupported,
                   "the chat template does not write the message to continue");
  return PromptOf(whole.Slice(0, end), Markers::kAtStart, ReplyStart::kInAnswer);
}

ReplyStart ChatFormat::StartAfter(const jinja::Text& text) const {
  const std::string_view trimmed = absl::StripTrailingAsciiWhitespace(text.bytes());
  const auto ends_in = [&](const std::string& marker) {
    return trimmed.ends_with(marker) &&
           !text.AnyUntrusted(trimmed.size() - marker.size(), trimmed.size());
  };
  // A prompt that ends with the closing marker has turned reasoning off.
  const std::string& close = reply_format().reasoning_close();
  if (close.empty() || (ends_in(close) && close != reply_format().next_part()))
    return ReplyStart::kAfterReasoning;
  return ends_in(reply_format().reasoning_open()) ? ReplyStart::kInReasoning
                                                  : ReplyStart::kMayReason;
}

RenderedPrompt ChatFormat::PromptOf(const jinja::Text& text, int32_t after) const {
  return PromptOf(text, after, StartAfter(text));
}

RenderedPrompt ChatFormat::PromptOf(const jinja::Text& text, int32_t after,
                                    ReplyStart start) const {
  RenderedPrompt prompt{.text = text.bytes(), .start = start};
  for (const TextOrImage& part : SplitAtImages(text)) {
    if (part.image) prompt.images.push_back({*part.image, prompt.pieces.pieces_size()});
    prompt.pieces.MergeFrom(markers_.Cut(part.text, std::exchange(after, Markers::kAtStart)));
  }
  return prompt;
}

bool LacksBos(const wire::ModelDescription& model, std::span<const int32_t> ids) {
  return model.add_bos() && (ids.empty() || ids[0] != model.bos_id());
}

}  // namespace drover
