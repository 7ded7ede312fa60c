#include "worker/llama/sampling/lookahead.h"

#include <random>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/models.h"
#include "worker/llama/base/library.h"
#include "worker/llama/sampling/reply_guide.h"

namespace drover::test {
namespace {

constexpr const char* kRecord = R"gbnf(
root ::= "{" ws "\"a\":" " "? text "," ws "\"bé\":" " "? [0-9]+ "," ws "\"cab\":" " "? ("true" | "false") ws "}"
text ::= "\"" [^"é\x00-\x1f]{0,3} "\""
ws ::= | " " | "\n" " "{0,4}
)gbnf";

class Grammars : public testing::Test {
 protected:
  // Tokens that are prefixes of one another, and tokens that end in the middle of a character.
  static llama_model_ptr LoadPieces(const std::string& path) {
    const std::vector<std::string> parts = {"\"", "a", "b", "é", "\xC3", "\xA8",
                                            ":",  " ", "1", ",", "t"};
    TestModel model;
    for (const std::string& first : parts) {
      for (const std::string& second : parts) {
        model.script.emplace_back("", first + second);
        for (const char* third : {"\"", "a", "\xA8"})
          model.script.emplace_back("", std::string(first).append(second).append(third));
      }
    }
    CaptureLlamaLog(/*to_stderr=*/false);
    Must(OpenBackend("CPU"));
    llama_model_params params = llama_model_default_params();
    params.vocab_only = true;
    return llama_model_ptr(llama_model_load_from_file(model.Write(path).c_str(), params));
  }

  llama_sampler_ptr Parse(const char* grammar) {
    return llama_sampler_ptr(llama_sampler_init_grammar(vocabulary.get(), grammar, "root"));
  }

  std::string NextAfter(std::string_view text) {
    const llama_sampler_ptr grammar = Parse(kRecord);
    for (const unsigned char byte : text) llama_sampler_accept(grammar.get(), kFirstByte + byte);
    Lookahead lookahead;
    lookahead.Read(text);
    return lookahead.Next(grammar.get(), vocabulary.Tree(), 100);
  }

  TempDir dir;
  llama_model_ptr model = LoadPieces(dir / "m.gguf");
  Vocabulary vocabulary{model.get()};
};

TEST_F(Grammars, TheMaskIsWhatAskingForEachTokenGives) {
  std::minstd_rand random(1);
  const std::string by_token =
      absl::StrCat("root ::= [a-b]{2} <[", vocabulary.size() - 1, "]> [a-b]");
  for (int walk = 0; walk < 12; ++walk) {
    wire::Plan plan;
    plan.set_grammar(walk == 0 ? by_token : kRecord);
    plan.add_end_ids(kTurnEnd);
    if (walk % 3 == 2) {
      plan.mutable_reasoning()->set_open("ab");
      plan.mutable_reasoning()->set_close("a");
    }
    const std::unique_ptr<ReplyGuide> guide = Must(ReplyGuide::Make(vocabulary, plan));
    for (int32_t last = 0, step = 0; last != kTurnEnd && step < 40; ++step) {
      std::vector<float> scores(vocabulary.size(), 1);
      guide->Mask(scores);
      std::vector<int32_t> allowed;
      for (int32_t id = 0; id < vocabulary.size(); ++id) {
        ASSERT_EQ(scores[id] == 1, guide->Allows(id)) << walk << ", " << step << ": " << id;
        if (scores[id] == 1) allowed.push_back(id);
      }
      if (allowed.empty()) break;
      last = allowed[random() % allowed.size()];
      Must(guide->Accept(last));
    }
  }
}

TEST_F(Grammars, LookingAheadFindsKeysAndKeepsToTheRepliesSpacing) {
  EXPECT_EQ(NextAfter(""), "{");
  EXPECT_EQ(NextAfter("{"), "");
  EXPECT_EQ(NextAfter("{\""), "a\": \"");
  EXPECT_EQ(NextAfter("{\"a\":\"x"), "");
  EXPECT_EQ(NextAfter("{\"a\":\"x\",\"bé\":1"), "");
  EXPECT_EQ(NextAfter("{\"a\":\"x\",\"bé\":1,"), "\"cab\":");
  EXPECT_EQ(NextAfter("{\n  \"a\": \"x\",\n  \"bé\": 1,"), "\n  \"cab\": ");
  EXPECT_EQ(NextAfter("{\n  \"a\": \"x\""), ",\n  \"b");
}

TEST_F(Grammars, NoneThatIsSlowToCopyIsLookedInto) {
  const auto guessed = [&](const std::string& rest) {
    wire::Plan plan;
    plan.set_grammar("root ::= \"key=\" rest\nrest ::= [a-z]" + rest);
    return Must(ReplyGuide::Make(vocabulary, plan))->Guess(15, 100).ids.size();
  };
  std::string wide;
  std::string long_repeats = " | [0-9] | [A-Z]";
  for (int i = 0; i < 1000; ++i) absl::StrAppend(&wide, " | \"", i, "\"");
  for (int i = 0; i < 50; ++i) absl::StrAppend(&long_repeats, " \"a\"{0,1900}");
  EXPECT_EQ(guessed(""), 4);
  EXPECT_EQ(guessed(wide), 0);
  EXPECT_EQ(guessed(long_repeats), 0);
}

TEST_F(Grammars, OneWhoseParsesKeepDoublingIsLookedIntoOnlySoFar) {
  wire::Plan plan;
  plan.set_grammar(R"(root ::= "x" root "a" | "x" root "b")");
  EXPECT_EQ(Must(ReplyGuide::Make(vocabulary, plan))->Guess(15, 3).ids.size(), 3);
  const llama_sampler_ptr grammar = Parse(plan.grammar().c_str());
  Lookahead lookahead;
  EXPECT_LT(lookahead.Next(grammar.get(), vocabulary.Tree(), 100).size(), 30);
  EXPECT_EQ(lookahead.Next(grammar.get(), vocabulary.Tree(), 1), "");
}

TEST(GrammarText, NamesTokensOnlyOutsideLiteralsClassesAndComments) {
  EXPECT_FALSE(ShapeOf(R"(root ::= "<a\"<" [<\]<] # <b>)").names_tokens);
  EXPECT_TRUE(ShapeOf("# \"\nroot ::= \"\\\\\" [\"] <think>").names_tokens);
}

}  // namespace
}  // namespace drover::test
