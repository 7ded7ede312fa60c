#include "worker/llama/sampling/lookahead.h"

#include <llama-cpp.h>

#include <random>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/models.h"
#include "worker/llama/base/library.h"
#include "worker/llama/grammar/gbnf.h"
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

  static std::string NextAfter(std::string_view text) {
    gbnf::Matcher grammar(Must(gbnf::Compile(kRecord, nullptr)));
    grammar.Accept(0, text);
    Lookahead lookahead;
    lookahead.Read(text);
    return lookahead.Next(grammar, 100);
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
      Must(guide->Mask(scores));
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

TEST_F(Grammars, WideAndAmbiguousOnesAreLookedIntoToo) {
  const auto guessed = [&](const std::string& grammar, size_t left) {
    wire::Plan plan;
    plan.set_grammar(grammar);
    return Must(ReplyGuide::Make(vocabulary, plan))->Guess(15, left).ids.size();
  };
  std::string wide = "root ::= \"key=\" rest\nrest ::= [a-z]";
  for (int i = 0; i < 1000; ++i) absl::StrAppend(&wide, " | \"", i, "\"");
  EXPECT_EQ(guessed(wide, 100), 4);
  EXPECT_EQ(guessed(R"(root ::= "x" root "a" | "x" root "b")", 3), 3);
  EXPECT_EQ(guessed(R"(root ::= "x" root "a" | "x" root "b")", 100), 15);
}

// A random expression over a few characters. Rules are referred to only after a character, so there
// is no left recursion.
std::string RandomExpression(std::minstd_rand& random, int depth) {
  constexpr auto kAtoms = std::to_array(
      {R"("a")", R"("ab")", R"("é")", "[ab]", "[^a]", "[1-é]", ".", R"("b" root)", R"("1" other)"});
  constexpr auto kRepeats = std::to_array({"", "", "", "?", "*", "+", "{2}", "{0,2}", "{1,}"});
  std::string text;
  for (size_t items = 1 + random() % 3; items > 0; --items) {
    // libllama refuses to repeat what can be empty.
    const std::string atom = depth > 0 && random() % 3 == 0
                                 ? absl::StrCat("\"t\" (", RandomExpression(random, depth - 1), ")")
                                 : kAtoms[random() % kAtoms.size()];
    absl::StrAppend(&text, " (", atom, ")", kRepeats[random() % kRepeats.size()]);
  }
  return random() % 2 == 0 ? text : absl::StrCat(text, " |", RandomExpression(random, 0));
}

TEST_F(Grammars, AllowTheSameTextsAsLibllamaDoes) {
  std::minstd_rand random(2);
  const std::vector<std::string> characters = {"a", "b", "1", "t", "é", "ü"};
  const auto spell = [](const std::string& text) {
    std::vector<llama_token> ids;
    for (const unsigned char byte : text) ids.push_back(kFirstByte + byte);
    return ids;
  };
  const auto allows = [](llama_sampler* grammar, llama_token id) {
    llama_token_data token{id, 0, 0};
    llama_token_data_array one{&token, 1, -1, false};
    llama_sampler_apply(grammar, &one);
    return token.logit == 0;
  };
  for (int round = 0; round < 150; ++round) {
    const std::string root = RandomExpression(random, 2);
    const std::string text =
        absl::StrCat("root ::=", root, "\nother ::=", RandomExpression(random, 1));
    llama_sampler_ptr theirs(llama_sampler_init_grammar(vocabulary.get(), text.c_str(), "root"));
    ASSERT_NE(theirs, nullptr) << text;
    gbnf::Matcher ours(Must(gbnf::Compile(text, nullptr)));
    for (std::string so_far; so_far.size() < 7;) {
      ASSERT_EQ(ours.complete(), allows(theirs.get(), kEos)) << text << "\nafter " << so_far;
      std::vector<std::pair<std::string, llama_sampler_ptr>> allowed;
      for (const std::string& next : characters) {
        llama_sampler_ptr ahead(llama_sampler_clone(theirs.get()));
        const bool fits = std::ranges::all_of(spell(next), [&](llama_token id) {
          if (!allows(ahead.get(), id)) return false;
          llama_sampler_accept(ahead.get(), id);
          return true;
        });
        ASSERT_EQ(ours.Allows(0, next), fits) << text << "\nafter " << so_far << ": " << next;
        if (fits) allowed.emplace_back(next, std::move(ahead));
      }
      if (allowed.empty()) break;
      auto& [next, ahead] = allowed[random() % allowed.size()];
      ours.Accept(0, next);
      theirs = std::move(ahead);
      so_far += next;
    }
  }
}

}  // namespace
}  // namespace drover::test
