#include "daemon/chat/grammar/validator.h"

#include "tests/support/expect.h"

namespace drover::test {
namespace {

std::string ProblemOf(std::string_view schema, std::string_view value) {
  const Schema root = Schema::parse(schema);
  return Validator(root).Problem(OrderedJson::parse(value));
}

TEST(Validator, EachKeywordPassesOneValueAndNamesWhatBreaksInAnother) {
  const std::vector<std::array<std::string_view, 4>> cases = {
      {R"({"type": "integer"})", "1.0", "1.5", "type"},
      {R"({"type": "string", "nullable": true})", "null", "1", "type"},
      {R"({"enum": [{"a": 1, "b": 2}]})", R"({"b": 2, "a": 1})", "{}", "enum"},
      {R"({"not": {"required": ["a"]}})", "{}", R"({"a": 1})", "not"},
      {R"({"oneOf": [{"type": "integer"}, {"minimum": 2}]})", "1", "3", "oneOf"},
      {R"({"if": {"minimum": 5}, "then": {"multipleOf": 0.1}})", "5.3", "5.35", "multipleOf"},
      {R"({"minimum": 0, "exclusiveMinimum": true})", "1", "0", "minimum"},
      {R"({"maximum": 9007199254740992})", "9007199254740992", "9007199254740993", "maximum"},
      {R"({"dependentRequired": {"a": ["b"]}})", R"({"b": 1})", R"({"a": 1})", "dependentRequired"},
      {R"({"propertyNames": {"maxLength": 1}})", R"({"é": 1})", R"({"ab": 1})", "propertyNames"},
      {R"({"maxProperties": 0})", "{}", R"({"a": 1})", "maxProperties"},
      {R"({"contains": {"const": 1}})", "[2, 1]", "[2]", "contains"},
      {R"({"items": [true], "additionalItems": false})", "[1]", "[1, 2]", "/1 is not allowed"},
      {R"j({"pattern": "^(?=.*\\d)\\p{L}"})j", R"("é1")", R"("éa")", "pattern"},
      {R"({"format": "ipv6"})", R"("::1")", R"("1:2")", "format"},
      {R"({"format": "date"})", R"("2400-02-29")", R"("2100-02-29")", "format"},
      {R"({"properties": {"a": {"$ref": "#"}}, "maxProperties": 1})", R"({"a": {}})",
       R"({"a": {"b": 1, "c": 2}})", "/a breaks"}};
  for (const auto& [schema, good, bad, word] : cases) {
    EXPECT_EQ(ProblemOf(schema, good), "") << schema;
    EXPECT_THAT(ProblemOf(schema, bad), testing::HasSubstr(word)) << schema;
  }
}

TEST(Validator, WhatIsTooCostlyToCheckDoesNotPass) {
  const std::string as = '"' + std::string(60, 'a') + "!\"";
  EXPECT_THAT(ProblemOf(R"j({"not": {"pattern": "^(a|aa)+$"}})j", as),
              testing::HasSubstr("too much work"));
  EXPECT_THAT(ProblemOf(R"({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]})", "1"),
              testing::HasSubstr("too much work"));
}

}  // namespace
}  // namespace drover::test
