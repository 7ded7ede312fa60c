#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daemon/chat/jinja/value.h"

namespace drover::jinja {

struct Node;

// A Jinja template, run as `transformers` runs chat templates: trim_blocks, lstrip_blocks, loop
// controls, no escaping, and no way to change a list or a dict. Immutable, so any thread may use
// it.
class Template {
 public:
  // A failure is TEMPLATE_FAILED, and names the line.
  static absl::StatusOr<Template> Parse(std::string_view source);

  // `now` is for strftime_now(). The template's own raise_exception() gives TEMPLATE_REFUSED.
  absl::StatusOr<Text> Render(const Entries& variables, absl::Time now) const;

 private:
  explicit Template(std::shared_ptr<const Node> root) : root_(std::move(root)) {}

  std::shared_ptr<const Node> root_;
};

}  // namespace drover::jinja
