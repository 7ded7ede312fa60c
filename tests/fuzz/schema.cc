// Any text, as a JSON Schema and as a regular expression.
#include "daemon/chat/grammar/schema.h"

#include "daemon/chat/grammar/property.h"
#include "daemon/chat/grammar/validator.h"
#include "lib/text/utf8.h"
#include "tests/fuzz/targets.h"

void drover::test::FuzzSchema(std::string_view input) {
  const std::string text = drover::ToValidUtf8(input);
  const auto parsed = drover::ParseJson(text, "");
  const drover::OrderedJson schema = parsed.ok() ? *parsed : drover::OrderedJson{{"pattern", text}};
  drover::Grammar grammar;
  drover::AddSchema(grammar, schema, "").IgnoreError();
  const drover::PairStyle pairs{.text_closer = "</v>"};
  drover::AddArguments(grammar, schema, {{.python = true}, pairs, true});
  drover::Validator(schema).Problem(schema);
  drover::PropertySchema(schema, "a").Allows(1);
}
