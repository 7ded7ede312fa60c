// Any text, as a template: parsed and rendered.
#include "daemon/chat/jinja/template.h"
#include "tests/fuzz/targets.h"

void drover::test::FuzzTemplate(std::string_view input) {
  using namespace drover::jinja;  // NOLINT(google-build-using-namespace)
  const Entries message = {{"role", "user"}, {"content", Text("é <b>\n", /*untrusted=*/true)}};
  const auto parsed = Template::Parse(input);
  if (parsed.ok()) parsed->Render({{"m", Items{message, 1.5}}}, absl::UnixEpoch()).IgnoreError();
}
