// Schemas are checked through the worker's grammar matcher, a byte at a time.
#include "daemon/chat/grammar/schema.h"

#include <llama-cpp.h>

#include <random>

#include "absl/strings/str_format.h"
#include "lib/errors/macros.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/models.h"
#include "worker/llama/base/library.h"
#include "worker/llama/sampling/reply_guide.h"

namespace drover::test {
namespace {

absl::StatusOr<std::string> GrammarFor(std::string_view schema) {
  Grammar grammar;
  ASSIGN_OR_RETURN(const OrderedJson json, ParseJson(schema, "it"));
  ASSIGN_OR_RETURN(const std::string root, AddSchema(grammar, json, "it"));
  return grammar.Finish(root);
}

class Schemas : public testing::Test {
 protected:
  Schemas() {
    CaptureLlamaLog(/*to_stderr=*/false);
    llama_model_params params = llama_model_default_params();
    params.vocab_only = true;
    model_.reset(llama_model_load_from_file(Babbler().Write(dir_ / "m.gguf").c_str(), params));
  }

  bool Fits(const std::string& grammar, std::string_view text) {
    wire::Plan plan;
    plan.set_grammar(grammar);
    plan.add_end_ids(kEos);
    const Vocabulary vocabulary(model_.get());
    const auto guide = Must(ReplyGuide::Make(vocabulary, plan));
    for (const unsigned char byte : text) {
      EXPECT_FALSE(guide->Allows(kTurnStart));
      if (!guide->Allows(kFirstByte + byte)) return false;
      Must(guide->Accept(kFirstByte + byte));
    }
    return guide->Allows(kEos);
  }

  void Expect(std::string_view schema, const std::vector<std::string>& good,
              const std::vector<std::string>& bad) {
    const std::string grammar = Must(GrammarFor(schema));
    for (const std::string& text : good)
      EXPECT_TRUE(Fits(grammar, text)) << schema << " refuses " << text;
    for (const std::string& text : bad)
      EXPECT_FALSE(Fits(grammar, text)) << schema << " allows " << text;
  }

 private:
  TempDir dir_;
  llama_model_ptr model_;
};

TEST_F(Schemas, Objects) {
  Expect(
      R"({"properties": {"a": {"type": "null"}, "b": {"type": "boolean"}, "c": {"const": 1}}, "required": ["b"]})",
      {R"({"b":true})", R"({ "a": null, "b": false,"c":1 })", "{\n  \"b\": true\n}"},
      {"{}", R"({"a":null})", R"({,"b":true})", R"({"b":true,})", R"({"b":true,"x":1})",
       "{\n\n\"b\":true}", R"({"b":true} )"});
  Expect(R"({"type": "object", "additionalProperties": {"type": "integer"}})",
         {"{}", R"({"x":1,"y":-2})"}, {R"({"x":1.5})"});
  Expect(R"({"type": "object"})", {R"({"x":[1e5,{"y":null},"é\n"]})"},
         {"[]", "{\"x\":\"\n\"}", R"({"x":"\ud800"})"});
}

TEST_F(Schemas, ReferencesRecursionAndChoices) {
  Expect(R"({"$ref": "#/$defs/N", "$defs": {"N": {"title": "N", "type": "object", "required": ["n"],
             "properties": {"n": {"anyOf": [{"$ref": "#/$defs/N"}, {"enum": ["a\"", 2]}]}}}}})",
         {R"({"n":{"n":{"n":2}}})", R"({"n":"a\""})"}, {R"({"n":{}})", R"({"n":3})"});
  Expect(R"({"oneOf": [{"type": "object", "properties": {"k": {"const": 1}}, "required": ["k"]},
                       {"type": "object", "properties": {"k": {"const": 2}}, "required": ["k"]}]})",
         {R"({"k":2})"}, {R"({"k":3})"});
  Expect(R"({"allOf": [{"type": ["integer", "null"]}], "minimum": 5})", {"5", "null"}, {"4"});
}

TEST_F(Schemas, Lengths) {
  Expect(R"({"type": "array", "items": {"const": 0}, "minItems": 1, "maxItems": 2})",
         {"[0]", "[0, 0]"}, {"[]", "[0,0,0]"});
  Expect(R"({"prefixItems": [{"const": 1}, {"const": 2}]})", {"[1,2]"}, {"[2,1]"});
  const auto text = [](size_t size) { return '"' + std::string(size, 'x') + '"'; };
  Expect(R"({"type": "string", "minLength": 2, "maxLength": 2500})",
         {text(2), text(1300), text(2500), R"("é\n")"}, {text(1), text(2501)});
}

TEST_F(Schemas, FormatsAndPatterns) {
  Expect(R"({"format": "date-time"})", {R"("2024-02-29T23:59:59.5+01:00")"},
         {R"("2023-02-29T00:00:00Z")", R"("2023-04-31T00:00:00Z")"});
  Expect(R"({"format": "uri", "minLength": 1, "maxLength": 2083})",
         {R"("https://example.com/a?b=c")"}, {R"("a b")"});
  Expect(R"({"pattern": "^(?:[A-C]{2}|\\d+\\.)[^a]\"?$"})", {R"("ABb")", R"("12.\\\"")"},
         {R"("ABa")", R"("12x!")", R"("AB"")"});
}

TEST_F(Schemas, NumericBoundsAreExact) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    const bool integer = round % 2 == 0;
    const bool exclusive = round % 4 < 2;
    const int low = static_cast<int>(random() % 3000) - 2000;
    const int high = low + 2 + static_cast<int>(random() % (round % 3 == 0 ? 20 : 3000));
    const auto text = [&](int value) {
      return integer ? absl::StrCat(value) : absl::StrFormat("%g", value / 100.0);
    };
    const std::string schema =
        absl::StrFormat(R"({"type": "%s", "%s": %s, "%s": %s})", integer ? "integer" : "number",
                        exclusive ? "exclusiveMinimum" : "minimum", text(low),
                        exclusive ? "exclusiveMaximum" : "maximum", text(high));
    const std::string grammar = Must(GrammarFor(schema));
    for (const int value : {low - 1, low, low + 1, high - 1, high, high + 1, 0, 100, -100,
                            (low + high) / 2, low * 10}) {
      EXPECT_EQ(Fits(grammar, text(value)),
                exclusive ? low < value && value < high : low <= value && value <= high)
          << schema << text(value);
    }
  }
}

TEST_F(Schemas, CountsOfPropertiesAndDistinctItems) {
  Expect(R"({"properties": {"a": {"const": 1}, "b": {"const": 2}, "c": {"const": 3}},
             "minProperties": 2, "maxProperties": 2})",
         {R"({"a":1,"c":3})", R"({"b":2,"c":3})"}, {R"({"a":1})", R"({"a":1,"b":2,"c":3})"});
  Expect(R"({"items": {"enum": [1, 2, 3]}, "uniqueItems": true, "minItems": 2})", {"[3,1]"},
         {"[1,1]", "[1]"});
}

TEST_F(Schemas, MultiplesAreExact) {
  for (const int step : {1, 3, 25, 100, 150}) {
    for (const char* bounds : {"", R"(, "minimum": -1, "maximum": 2)"}) {
      const std::string grammar =
          Must(GrammarFor(absl::StrFormat(R"({"multipleOf": %g%s})", step / 100.0, bounds)));
      for (int value = -150; value <= 300; value += 5) {
        EXPECT_EQ(Fits(grammar, absl::StrFormat("%g", value / 100.0)),
                  value % step == 0 && (*bounds == 0 || (value >= -100 && value <= 200)))
            << step << bounds << " " << value;
      }
    }
  }
}

TEST(Schema, WhatIsMalformedOrImpossibleIsRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"unevaluatedProperties": false})", "\"unevaluatedProperties\""},
      {R"j({"pattern": "(a"})j", "unmatched bracket"},
      {R"({"enum": ["a"], "maxLength": 0})", "no value that fits"},
      {R"({"$ref": "http://x"})", "outside the schema"},
      {R"({"$ref": "#"})", "nested more than 200"},
      {R"({"anyOf": [{"$ref": "#"}]})", "its own alternative"},
      {R"({"minimum": 2, "maximum": 1})", "no number"},
      {R"({"required": 1})", "wrong kind"},
      {"{", "not JSON"},
      {std::string(100, '['), "nests more than 64"}};
  for (const auto& [schema, name] : cases)
    EXPECT_THAT(ErrorOf(GrammarFor(schema)), testing::HasSubstr(name)) << schema;
}

}  // namespace
}  // namespace drover::test
