#include "daemon/chat/tools/reply_grammar.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "daemon/chat/tools/call_writer.h"
#include "tests/support/expect.h"
#include "tests/support/replies.h"
#include "worker/llama/grammar/gbnf.h"
#include "worker/llama/grammar/matcher.h"

namespace drover::test {
namespace {

ReplyRules RulesWith(const std::string& format, std::string_view schema, bool required = false) {
  return {.syntax = SampleFormats().at(format),
          .start = ReplyStart::kMayReason,
          .tools = {{"f", "", OrderedJson::parse(schema)}},
          .requires_call = required,
          .calls_in_pieces = true};
}

std::string CallText(const ReplyRules& rules, const OrderedJson& arguments,
                     const std::string& name = "f") {
  const PastCall call{"", name, arguments};
  return WriteCalls(rules.syntax->format, {&call, 1}).bytes();
}

// In every format, the grammar allows the `good` arguments, which parse back, and forbids the
// `bad`. The `unchecked` ones are beyond a grammar, and fail once they are finished.
void ExpectArguments(std::string_view schema, const std::vector<std::string>& good,
                     const std::vector<std::string>& bad,
                     const std::vector<std::string>& unchecked = {}) {
  for (const auto& [format, syntax] : SampleFormats()) {
    const ReplyRules rules = RulesWith(format, schema);
    const std::string grammar = ReplyGrammarOf(rules);
    for (const std::string& json : good) {
      const std::string text = CallText(rules, OrderedJson::parse(json));
      EXPECT_TRUE(GrammarAllows(grammar, text)) << text;
      EXPECT_EQ(ParsedHoweverCut(rules, text)["calls"][0][1], OrderedJson::parse(json).dump())
          << text;
    }
    for (const std::string& json : bad)
      EXPECT_FALSE(GrammarAllows(grammar, CallText(rules, OrderedJson::parse(json))))
          << format << json;
    for (const std::string& json : unchecked)
      EXPECT_TRUE(ParsedReply(rules, {CallText(rules, OrderedJson::parse(json))}).contains("error"))
          << json;
  }
}

TEST(ReplyGrammar, PropertiesComeInAnyOrderAndTheRequiredOnesMust) {
  ExpectArguments(
      R"({"properties": {"city": {"type": "string"}, "n": {"type": "integer"}}, "required": ["city"]})",
      {R"({"n": 1, "city": "a<b"})", R"({"cit": [1], "city": "", "city2": {"é": null}})"},
      {R"({"town": 5})", R"({"city": "a", "n": 1.5})", "{}"});
}

TEST(ReplyGrammar, NoValueThatTheSchemaAllowsIsForbidden) {
  ExpectArguments(R"j({"properties": {"u": {"type": "string", "format": "uri"},
      "id": {"type": "string", "format": "uuid"}, "p": {"type": "string", "pattern": "\\d{3}"},
      "w": {"type": "string", "pattern": "^\\S+$"}, "l": {"type": "string", "minLength": 1, "maxLength": 30},
      "x": {"type": "number", "minimum": 0, "maximum": 1}, "a": {"type": "string", "pattern": "^(?!x)"},
      "t": {"type": "array", "prefixItems": [{"const": 1}, {"const": 2}]}}})j",
                  {R"({"u": "file:///tmp/a%20b#c", "id": "123E4567-E89B-12D3-A456-426614174000"})",
                   R"({"p": "no. 123!", "w": "東京", "l": "<a>b</a>", "a": "y"})",
                   R"({"x": 0.123456789012345, "t": [1]})", R"({"x": 1e-07, "t": [1, 2, "z"]})"},
                  {R"({"u": "no scheme"})", R"({"p": "12"})", R"({"x": 1.5})"}, {R"({"a": "x"})"});
}

TEST(ReplyGrammar, UnknownKeywordsAndFormatsDoNotConstrain) {
  ExpectArguments(R"({"properties": {"p": {"type": "string", "format": "path", "optional": true},
                      "b": {"type": "string", "format": "binary", "required": false}}})",
                  {R"({"p": "/a b", "b": "x"})"}, {});
}

TEST(ReplyGrammar, UnquotedValuesAndLongNumbersKeepTheirMeaning) {
  ExpectArguments(
      R"({"properties": {"any": {"anyOf": [{}, {"type": "null"}]}, "e": {"enum": ["1", 2]},
      "s": {"anyOf": [{"type": "string"}, {"type": "integer", "maximum": 5}]}, "i": {"format": "int64"},
      "id": {"type": "integer", "minimum": 1}, "x": {"type": "number", "minimum": 0},
      "m": {"type": "string", "minLength": 1}}})",
      {R"({"any": "hello", "e": "1", "s": "42", "i": 5})",
       R"({"id": 1700000000000000001, "x": 6.02e+23})"},
      {R"({"m": ""})"});
}

TEST(ReplyGrammar, DigitsStayAStringWhereAnyPartOfTheSchemaMeansOne) {
  ExpectArguments(R"({"properties": {"x": {"type": "string"}, "zip": {"pattern": "^[0-9]{5}$"}},
                      "allOf": [{"properties": {"x": {"description": "d"}}}]})",
                  {R"({"x": "42", "zip": "12345"})"}, {});
}

TEST(ReplyGrammar, APatternDoesNotRunPastItsString) {
  const ReplyRules rules =
      RulesWith("glm", R"({"properties": {"p": {"type": "string", "pattern": "^.+$"}}})");
  const std::string call = CallText(rules, {{"p", "a"}});
  EXPECT_TRUE(GrammarAllows(ReplyGrammarOf(rules), call));
  EXPECT_FALSE(GrammarAllows(ReplyGrammarOf(rules), call + CallText(rules, {{"p", "a"}}, "other")));
}

TEST(ReplyGrammar, ManyLargeToolsAndOneTooDeepLeaveTheRestConstrained) {
  ReplyRules rules = RulesWith("hermes", R"({"$ref": "#/$defs/0"})");
  for (int i = 0; i < 210; ++i) {
    rules.tools[0].parameters["$defs"][absl::StrCat(i)]["properties"]["c"]["$ref"] =
        absl::StrCat("#/$defs/", i + 1);
  }
  for (int i = 0; i < 40; ++i) {
    Tool& tool = rules.tools.emplace_back(Tool{absl::StrCat("t", i)});
    for (int key = 0; key < 10; ++key)
      tool.parameters["required"].push_back(absl::StrCat(i, "k", key));
  }
  Grammar grammar;
  EXPECT_EQ(AddReply(grammar, *rules.syntax, rules.tools, {}).ignored.size(), 1);
  EXPECT_FALSE(GrammarAllows(ReplyGrammarOf(rules), CallText(rules, {{"town", 5}}, "t39")));
}

TEST(ReplyGrammar, OneOfIsToldApartByRequiredKeys) {
  ExpectArguments(R"({"properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
                      "oneOf": [{"required": ["a"]}, {"required": ["b"]}]})",
                  {R"({"a": 1})", R"({"b": 1})"}, {"{}", R"({"a": 1, "b": 2})"});
}

TEST(ReplyGrammar, PatternPropertiesAndMinProperties) {
  ExpectArguments(R"({"patternProperties": {"^x-": {"type": "integer"}}, "minProperties": 2,
                      "properties": {"k": {"type": "boolean"}}, "additionalProperties": false})",
                  {R"({"x-a": 1, "k": true})", R"({"x-a": 1, "x-b": 2})"},
                  {R"({"x-a": 1})", R"({"x-a": 1, "y": 2})", R"({"x-a": 1.5, "k": true})"});
}

TEST(ReplyGrammar, MultiplesAndUniqueItems) {
  ExpectArguments(
      R"({"properties": {"n": {"type": "integer", "multipleOf": 7, "minimum": 10},
      "q": {"type": "number", "multipleOf": 0.25}, "c": {"type": "number", "multipleOf": 0.01, "maximum": 9},
      "e": {"type": "array", "uniqueItems": true, "items": {"enum": ["a", "b"]}},
      "s": {"type": "array", "uniqueItems": true}}})",
      {R"({"n": 7007, "q": -0.75, "c": 0.07, "e": ["b", "a"], "s": [1, 2]})"},
      {R"({"n": 15})", R"({"n": -7})", R"({"q": 0.7})", R"({"c": 0.071})", R"({"e": ["a", "a"]})"},
      {R"({"n": 7})", R"({"s": [{"a": 1, "b": 2}, {"b": 2, "a": 1}]})"});
}

TEST(ReplyGrammar, AnOddToolIsLeftLooseAndNamed) {
  for (const char* odd :
       {R"({"properties": {"a": {"$ref": "#/no"}}})", R"({"properties": 3})",
        R"({"anyOf": [{"$ref": "#"}]})", R"({"properties": {"a": {"type": "str"}}})",
        R"({"properties": {"a": {"type": "string", "pattern": "("}}})"}) {
    ReplyRules rules = RulesWith("hermes", odd, /*required=*/true);
    rules.tools.push_back({"g", "", {{"required", {"a"}}}});
    Grammar grammar;
    EXPECT_THAT(AddReply(grammar, *rules.syntax, rules.tools, {}).ignored,
                testing::ElementsAre("parts of the parameters of f"));
    EXPECT_TRUE(GrammarAllows(ReplyGrammarOf(rules), CallText(rules, {{"a", 1}}))) << odd;
    EXPECT_FALSE(GrammarAllows(ReplyGrammarOf(rules), CallText(rules, {{"b", 1}}, "g"))) << odd;
  }
}

TEST(ReplyGrammar, TextIsFreeUntilACallOpens) {
  const ReplyRules rules = RulesWith("hermes", R"({"required": ["a"]})");
  const std::string grammar = ReplyGrammarOf(rules);
  const std::string call = CallText(rules, {{"a", 1}});
  for (const std::string& text :
       {std::string(), std::string("a <tool b\n"), "Look.\n" + call, std::string("<think>a"),
        "<think>Use <tool_call> tags.</think>" + call, "<think>a" + call,
        std::string(R"({"name": "Ada"})")})
    EXPECT_TRUE(GrammarAllows(grammar, text)) << text;
  for (const std::string& text :
       {CallText(rules, {{"a", 1}}, "g"), "<think>" + CallText(rules, {{"b", 1}}),
        std::string("Look. <tool_call>"), std::string(R"({"name":"f","arguments":{}})")})
    EXPECT_FALSE(GrammarAllows(grammar, text)) << text;
}

TEST(ReplyGrammar, AReplyCannotEndWhileItOwesACallOrJson) {
  ReplyRules json = RulesWith("hermes", "{}");
  json.tools.clear();
  json.answer_schema.emplace(OrderedJson{{"type", "object"}});
  for (const ReplyRules& rules : {json, RulesWith("hermes", "{}", /*required=*/true)}) {
    const std::string grammar = ReplyGrammarOf(rules);
    for (const char* text : {"", "<think>a", "<think>a</think>\n\n"})
      EXPECT_FALSE(GrammarAllows(grammar, text)) << text;
    const std::string owed = rules.requires_call ? CallText(rules, OrderedJson::object()) : "{}";
    EXPECT_TRUE(GrammarAllows(grammar, "<think>a</think>\n\n" + owed));
  }
}

// A random text that the grammar allows, or nothing if it grows too long.
std::optional<std::string> RandomMatch(gbnf::Matcher& matcher, std::mt19937& random) {
  matcher.Restart();
  for (std::string text; text.size() < 1500;) {
    std::string allowed;
    for (char c = '\t'; c < 127; ++c) {
      if (matcher.Allows(-1, {&c, 1})) allowed += c;
    }
    if (matcher.complete() && (allowed.empty() || random() % 4 == 0)) return text;
    if (allowed.empty()) ADD_FAILURE() << "a dead end after " << text;
    if (allowed.empty()) break;
    text += allowed[random() % allowed.size()];
    matcher.Accept(-1, std::string_view(text).substr(text.size() - 1));
  }
  return std::nullopt;
}

TEST(ReplyGrammar, WhateverItAllowsParsesIntoValidCalls) {
  std::mt19937 random(1);
  for (const auto& [format, syntax] : SampleFormats()) {
    ReplyRules rules = RulesWith(format, R"({"required": ["e", "n"], "properties": {
        "e": {"enum": ["a'\"b", 2, null, [true]]}, "n": {"type": "number", "minimum": -2, "maximum": 30},
        "d": {"type": "string", "format": "date"}, "m": {"type": "integer", "multipleOf": 3, "minimum": 0, "maximum": 99},
        "o": {"type": "object", "properties": {"s": {"type": "string", "pattern": "^[a\"'\\\\]{1,3}$"}, "b": {"type": "boolean"}}}}})",
                                 /*required=*/true);
    rules.start = ReplyStart::kAfterReasoning;
    gbnf::Matcher matcher(
        Must(gbnf::Compile(ReplyGrammarOf(rules), [](std::string_view) { return std::nullopt; })));
    int matches = 0;
    for (int round = 0; round < 25; ++round) {
      const std::optional<std::string> text = RandomMatch(matcher, random);
      if (!text) continue;
      ++matches;
      const OrderedJson reply = ParsedHoweverCut(rules, *text);
      EXPECT_EQ(Field(reply, "finish"), "FINISH_REASON_TOOL_CALLS") << *text << "\n" << reply;
      EXPECT_EQ(Field(reply, "content"), "") << *text;
    }
    EXPECT_GT(matches, 10) << format;
  }
}

}  // namespace
}  // namespace drover::test
