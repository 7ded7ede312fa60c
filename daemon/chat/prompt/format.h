#pragma once

#include <memory>
#include <vector>

#include <algorithm>
#include <span>
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daemon/chat/jinja/template.h"
#include "daemon/chat/prompt/markers.h"
#include "daemon/chat/prompt/template_traits.h"
#include "daemon/chat/tools/reply_syntax.h"

namespace drover {

struct RenderedPrompt {
  struct ImagePlace {
    int image;         // Its number in the request.
    int before_piece;  // An index into `pieces`.
  };

  std::string text;
  wire::Tokenize pieces;
  ReplyStart start = ReplyStart::kMayReason;
  std::vector<ImagePlace> images;  // In order.
};

// One model's chat template, and what was learnt from it about its input, its replies and its end
// tokens. Immutable, and safe on any thread.
class ChatFormat {
 public:
  // The fields that are set in `corrections` replace those that are learnt from the template.
  explicit ChatFormat(const wire::ModelDescription& model, const v1::ReplyFormat& corrections = {});

  // The format of a request with tools, for which a model may have another template.
  const ChatFormat& ForTools() const { return for_tools_ ? *for_tools_ : *this; }

  // An error if the model cannot chat, because its template is missing or does not parse.
  const absl::Status& status() const { return template_.status(); }

  // The prompt that asks for the assistant's next turn, or for the rest of its last one.
  absl::StatusOr<RenderedPrompt> Prompt(const Conversation& conversation, absl::Time now) const;
  // The two steps of Prompt(), for callers that need to slice the rendered text in between.
  absl::StatusOr<jinja::Text> Render(const Conversation& conversation, absl::Time now) const;
  RenderedPrompt PromptOf(const jinja::Text& text, int32_t after = Markers::kAtStart) const;

  bool IsEnd(int32_t id) const { return std::ranges::count(end_ids_, id) > 0; }
  // The first end token that the template wrote in `text`.
  std::optional<Markers::Found> FirstEnd(const jinja::Text& text) const;
  const Markers& markers() const { return markers_; }

  const std::shared_ptr<const ReplySyntax>& syntax() const { return syntax_; }
  const v1::ReplyFormat& reply_format() const { return syntax_->format; }
  // Where the reply is after a prompt that ends in `text`.
  ReplyStart StartAfter(const jinja::Text& text) const;
  // The model's end ids, and the control tokens with which its template closes the assistant's
  // turn and opens the next.
  const std::vector<int32_t>& end_ids() const { return end_ids_; }
  // The special tokens that stand between one turn and the next.
  const std::vector<int32_t>& turn_ids() const { return turn_ids_; }
  // The control tokens in the reply format's markers. Their text must stay in the output so that
  // it can be parsed.
  const std::vector<int32_t>& visible_ids() const { return visible_ids_; }

 private:
  absl::StatusOr<jinja::Text> Render(const Conversation& conversation, const TemplateTraits& traits,
                                     absl::Time now) const;
  // `image_parts` is as for VariablesOf().
  absl::StatusOr<jinja::Text> RunTemplate(const Conversation& conversation,
                                          const TemplateTraits& traits, absl::Time now,
                                          std::vector<int>* image_parts) const;
  RenderedPrompt PromptOf(const jinja::Text& text, int32_t after, ReplyStart start) const;
  std::string LearnImagePlaceholder() const;
  absl::StatusOr<RenderedPrompt> Continuation(Conversation conversation, absl::Time now) const;
  v1::ReplyFormat Learn(const wire::ModelDescription& model);
  void LearnEnds(const v1::ReplyFormat& corrections, v1::ReplyFormat& format);
  std::vector<int32_t> ControlIds(std::string_view text) const;
  // The text before its first end token.
  std::string BeforeEnd(const std::string& text) const;

  absl::StatusOr<jinja::Template> template_;
  Markers markers_;
  jinja::Entries special_tokens_;
  TemplateTraits traits_;
  // What the template writes for a part of the type "image". Empty if it knows no such part.
  std::string image_placeholder_;
  std::shared_ptr<const ReplySyntax> syntax_;
  std::unique_ptr<const ChatFormat> for_tools_;
  std::vector<int32_t> turn_ids_;
  std::vector<int32_t> end_ids_;
  std::vector<int32_t> visible_ids_;
};

// Whether the model requires a leading BOS token that `ids` does not have.
bool LacksBos(const wire::ModelDescription& model, std::span<const int32_t> ids);

}  // namespace drover
