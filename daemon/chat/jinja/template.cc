#include "daemon/chat/jinja/template.h"

#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/interpreter.h"
#include "daemon/chat/jinja/parser.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover::jinja {
namespace {

absl::Status StatusOf(const Error& error) {
  if (error.raised) {
    return Failure(Reason::kTemplateRefused,
                   "the model's chat template says: ", Printable(error.what()));
  }
  return Failure(Reason::kTemplateFailed, "the model's chat template fails at line ", error.line,
                 ": ", Printable(error.what()));
}

size_t SizeOf(const Value& value) {
  size_t size = sizeof(Value);
  if (value.is_text()) size += value.text().size();
  if (value.is_list()) {
    for (const Value& item : value.items()) size += SizeOf(item);
  }
  if (value.is_dict()) {
    for (const auto& [key, item] : value.entries()) size += SizeOf(key) + SizeOf(item);
  }
  return size;
}

}  // namespace

absl::StatusOr<Template> Template::Parse(std::string_view source) {
  try {
    return Template(std::make_shared<const Node>(ParseTemplate(source)));
  } catch (const Error& error) {
    return StatusOf(error);
  }
}

absl::StatusOr<Text> Template::Render(const Entries& variables, absl::Time now) const {
  try {
    const Budget budget(SizeOf(variables));
    return Interpret(*root_, variables, now);
  } catch (const Error& error) {
    return StatusOf(error);
  }
}

}  // namespace drover::jinja
