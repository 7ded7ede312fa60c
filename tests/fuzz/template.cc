// Any text, as a template: parsed and rendered.
#include "daemon/chat/jinja/template.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace drover::jinja;  // NOLINT(google-build-using-namespace)
  const Entries message = {{"role", "user"}, {"content", Text("é <b>\n", /*foreign=*/true)}};
  const auto parsed = Template::Parse({data, size});
  if (parsed.ok()) parsed->Render({{"m", Items{message, 1.5}}}, absl::UnixEpoch()).IgnoreError();
  return 0;
}
