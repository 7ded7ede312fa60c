// Any text, as a template: parsed, rendered, and probed for its reply format.
#include "daemon/chat/jinja/template.h"
#include "daemon/chat/prompt/format.h"
#include "tests/fuzz/targets.h"

void drover::test::FuzzTemplate(std::string_view input) {
  using namespace drover::jinja;  // NOLINT(google-build-using-namespace)
  const Entries message = {{"role", "user"}, {"content", Text("é <b>\n", /*untrusted=*/true)}};
  const auto parsed = Template::Parse(input);
  if (parsed.ok()) parsed->Render({{"m", Items{message, 1.5}}}, absl::UnixEpoch()).IgnoreError();
  wire::ModelDescription model;
  model.set_chat_template(input);
  ChatFormat(model).status().IgnoreError();
}
