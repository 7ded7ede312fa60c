// Any text as GBNF, and then a walk through the grammar that the same bytes steer.
#include "absl/log/check.h"
#include "tests/fuzz/targets.h"
#include "worker/llama/grammar/gbnf.h"
#include "worker/llama/grammar/matcher.h"

void drover::test::FuzzGrammar(std::string_view input) {
  auto automaton = gbnf::Compile(input, [](std::string_view) { return 1; });
  if (!automaton.ok()) return;
  gbnf::Matcher matcher(*std::move(automaton));
  for (const unsigned char choice : input.substr(0, 40)) {
    std::string allowed;
    for (int byte = 0; byte < 256; ++byte) {
      if (matcher.Next(matcher.current(), byte) != gbnf::Matcher::kDead)
        allowed += static_cast<char>(byte);
    }
    if (allowed.empty()) return;
    matcher.Accept(choice % 3, allowed.substr(choice % allowed.size(), 1));
    CHECK(matcher.current() != gbnf::Matcher::kDead || !matcher.status().ok());
  }
}
