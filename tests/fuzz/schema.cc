// Any text, as a JSON Schema and as a regular expression.
#include "daemon/chat/grammar/schema.h"

#include "lib/text/utf8.h"
#include "tests/fuzz/targets.h"

void drover::test::FuzzSchema(std::string_view input) {
  const std::string text = drover::ToValidUtf8(input);
  const auto parsed = drover::ParseJson(text, "");
  const drover::OrderedJson schema = parsed.ok() ? *parsed : drover::OrderedJson{{"pattern", text}};
  drover::Grammar grammar;
  drover::AddSchema(grammar, schema, "").IgnoreError();
  drover::AddTaggedSchema(grammar, schema, {"<k>", "</k>", "</v>", "</v>"}, "").IgnoreError();
}
