#include "daemon/chat/grammar/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "absl/strings/str_cat.h"

namespace drover {

Regex::Regex(std::string_view pattern) {
  // PCRE2 counts its limit afresh at each start position. Searching with an anchored prefix makes
  // it one limit for the whole text.
  const std::string search = absl::StrCat("(?s:.*?)(?:", pattern, ")");
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(search.data()), search.size(),
                            PCRE2_UTF | PCRE2_ANCHORED | PCRE2_ALT_BSUX | PCRE2_DOLLAR_ENDONLY |
                                PCRE2_ALLOW_EMPTY_CLASS | PCRE2_NEVER_BACKSLASH_C,
                            &error, &offset, nullptr),
              pcre2_code_free);
}

std::optional<bool> Regex::Search(std::string_view text, size_t& steps_left) const {
  if (!ok()) return std::nullopt;
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  pcre2_set_heap_limit(limits.get(), 64 << 10);  // In KiB.
  // PCRE2 does not say how many steps it took, so it gets a small limit first.
  for (size_t limit = 200 + 2 * text.size(); limit <= steps_left; limit *= 4) {
    steps_left -= limit;
    pcre2_set_match_limit(limits.get(), limit);
    const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                   text.size(), 0, 0, match.get(), limits.get());
    if (result >= 0 || result == PCRE2_ERROR_NOMATCH) return result >= 0;
  }
  return std::nullopt;
}

}  // namespace drover
