#include "daemon/chat/jinja/template.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

using testing::HasSubstr;

absl::StatusOr<jinja::Text> RenderText(std::string_view source,
                                       const jinja::Entries& variables = {}) {
  ASSIGN_OR_RETURN(const jinja::Template parsed, jinja::Template::Parse(source));
  return parsed.Render(variables, absl::FromUnixSeconds(1'000'000'000));
}

std::string Repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

// cases.txt holds templates, each with its output under Python's Jinja2.
TEST(Template, RendersAsJinja2Does) {
  const std::vector<std::string> cases = absl::StrSplit(
      ReadFile(SOURCE_DIR "/tests/daemon/chat/jinja/cases.txt"), "\n====\n", absl::SkipEmpty());
  ASSERT_GT(cases.size(), 30);
  for (const std::string& one : cases) {
    const std::pair<std::string, std::string> halves = absl::StrSplit(one, "\n----\n");
    const absl::StatusOr<jinja::Text> text = RenderText(halves.first);
    EXPECT_EQ(text.ok() ? text->bytes() : ErrorOf(text), halves.second) << halves.first;
  }
}

TEST(Template, RemembersWhichBytesAreUntrustedThroughEveryOperation) {
  // In the expected text, untrusted bytes are in upper case, and all others in lower case.
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{{ 'a' + m + 'b' }}{{ 'c' ~ m }}", "aX,YbcX,Y"},
      {"{{ m.split(',')|join('k') }}", "XkY"},
      {"{{ ('a' + m)[:2] }}{{ ('a' + m)[::-1] }}", "aXY,Xa"},
      {"{{ (' a' + m)|trim|upper|replace('Y', 'b') }}", "aX,b"},
      {"{{ {'k': m}|tojson }}{{ [m] }}", "{\"k\": \"X,Y\"}['X,Y']"},
      {"{{ 'a%s' % m }}{{ 'b{}'.format(m) }}", "aX,YbX,Y"},
      {"{% set s %}a{{ m }}{% endset %}{% macro f(x) %}b{{ x }}{% endmacro %}{{ f(s) * 2 }}",
       "baX,YbaX,Y"},
      {"{{ dict(**{m: 'a'})|list }}", "['X,Y']"},
      {"{% for c in m %}{{ c }}k{% endfor %}{{ {m: 1}|first }}", "Xk,kYkX,Y"},
  };
  for (const auto& [source, expected] : cases) {
    const jinja::Text text =
        Must(RenderText(source, {{"m", jinja::Text("x,y", /*untrusted=*/true)}}));
    std::string shown = text.bytes();
    for (size_t i = 0; i < shown.size(); ++i) {
      shown[i] = text.AnyUntrusted(i, i + 1) ? absl::ascii_toupper(shown[i])
                                             : absl::ascii_tolower(shown[i]);
    }
    EXPECT_EQ(shown, expected) << source;
  }
}

TEST(Template, ErrorsNameTheLine) {
  EXPECT_THAT(ErrorOf(RenderText("a\n{{ x.y }}")), HasSubstr("line 2: 'x' is undefined"));
  EXPECT_THAT(ErrorOf(RenderText("\n\n{{ 1|nope }}")),
              HasSubstr("line 3: there is no filter named 'nope'"));
  EXPECT_THAT(ErrorOf(RenderText("{% if 1 %}\na")), HasSubstr("line 2: expected 'endif'"));
  EXPECT_THAT(ErrorOf(RenderText("{% include 'x' %}")),
              HasSubstr("line 1: unexpected tag 'include'"));
}

TEST(Template, ItsOwnExceptionIsTheRequestsFault) {
  const auto text = RenderText("{{ raise_exception('roles must alternate') }}");
  EXPECT_TRUE(Is(text.status(), Reason::kTemplateRefused));
  EXPECT_THAT(ErrorOf(text), HasSubstr("roles must alternate"));
}

TEST(Template, CannotExhaustTheDaemon) {
  const std::string loop = "{% set n = namespace(v='x') %}{% for i in range(999) %}{% set n.v = ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{% set s = 'x' * 1000000 %}{% for i in range(99999) %}{{ 'y' in s }}{% endfor %}",
       "too many steps"},
      {"{{ range(100001) }}", "more than 100000 items"},
      {loop + "n.v + n.v %}{% endfor %}", "more than 32 MiB"},
      {loop + "[n.v] %}{% endfor %}", "nests more than 128"},
      {"{{ ([1] * 1000) * 100000000 }}", "too much memory"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests more than 400"},
      {"{{ " + Repeated("(", 5000) + " }}", "not closed"},
      {"{{ " + Repeated("(", 5000) + "1" + Repeated(")", 5000) + " }}", "nests more than 400"},
      {"{{ 1" + Repeated("+1", 5000) + " }}", "nests more than 400"},
      {Repeated("{% if 1 %}", 5000), "nests more than 400"},
      {"{{ 9223372036854775807 + 1 }}", "64 bits"},
  };
  for (const auto& [source, message] : cases)
    EXPECT_THAT(ErrorOf(RenderText(source)), HasSubstr(message)) << source.substr(0, 80);
}

}  // namespace
}  // namespace drover::test
