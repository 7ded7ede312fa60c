#include "lib/text/table.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kLeastWrapWidth = 22;

std::vector<std::string> Wrapped(std::string_view text, size_t width) {
  std::vector<std::string> lines(1);
  size_t used = 0;
  for (const std::string_view word : absl::StrSplit(text, ' ')) {
    if (used > 0 && used + 1 + CountChars(word) > width) {
      lines.emplace_back();
      used = 0;
    }
    absl::StrAppend(&lines.back(), used > 0 ? " " : "", word);
    used += CountChars(word) + (used > 0 ? 1 : 0);
  }
  return lines;
}

// The widths of the columns. All but the first and the last hold their longest cell.
std::vector<size_t> ColumnWidths(const TableRows& rows, size_t width) {
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], CountChars(row[i]));
  }
  const size_t fixed =
      std::reduce(widths.begin() + 1, widths.end() - 1, kGap * (widths.size() - 1));
  const size_t room = width - std::min(width, fixed);
  const size_t least_last = std::min(widths.back(), kLeastWrapWidth);
  widths.front() = CountChars(rows[0][0]);
  for (const auto& row : rows) {
    if (CountChars(row[0]) + least_last <= room)
      widths.front() = std::max(widths.front(), CountChars(row[0]));
  }
  widths.back() = std::max(least_last, room - std::min(room, widths.front()));
  return widths;
}

}  // namespace

std::string FormatTable(const TableRows& rows, size_t width) {
  const std::vector<size_t> widths = ColumnWidths(rows, width);
  std::string table;
  for (std::vector<std::string> row : rows) {
    if (CountChars(row[0]) > widths[0]) absl::StrAppend(&table, std::exchange(row[0], ""), "\n");
    for (const std::string& last : Wrapped(row.back(), widths.back())) {
      std::string line;
      for (size_t i = 0; i + 1 < row.size(); ++i) {
        absl::StrAppend(&line, row[i], std::string(widths[i] - CountChars(row[i]) + kGap, ' '));
        row[i].clear();
      }
      absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line + last), "\n");
    }
  }
  return table;
}

}  // namespace drover
