#include "daemon/chat/jinja/print.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/match.h"
#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/strings.h"
#include "lib/text/utf8.h"

namespace drover::jinja {
namespace {

std::string FloatRepr(double number) {
  if (std::isnan(number)) return "nan";
  const double size = std::abs(number);
  const bool plain = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 40> digits;
  const auto result =
      std::to_chars(digits.data(), digits.data() + digits.size(), number,
                    plain ? std::chars_format::fixed : std::chars_format::scientific);
  const std::string text(digits.data(), result.ptr);
  return plain && !absl::StrContains(text, '.') ? text + ".0" : text;
}

// Writes a backslash and a letter, if `code` is among `codes`.
bool ShortEscape(char32_t code, std::string_view codes, std::string_view letters,
                 std::string& out) {
  const size_t index = code < 128 ? codes.find(static_cast<char>(code)) : std::string_view::npos;
  if (index == std::string_view::npos) return false;
  out += {'\\', letters[index]};
  return true;
}

void HexEscape(std::string_view prefix, char32_t code, absl::PadSpec digits, std::string& out) {
  absl::StrAppend(&out, prefix, absl::Hex(static_cast<uint32_t>(code), digits));
}

void WriteStringRepr(const Text& text, Text& out) {
  const bool doubled =
      absl::StrContains(text.bytes(), '\'') && !absl::StrContains(text.bytes(), '"');
  const std::string quote = doubled ? "\"" : "'";
  const std::string codes = quote + "\\\n\r\t";
  const std::string letters = quote + "\\nrt";
  out.Append(quote);
  out.Append(MapChars(text, [&](char32_t code, std::string& piece) {
    if (ShortEscape(code, codes, letters, piece)) return;
    if (IsPrintable(code)) return AppendUtf8(code, piece);
    if (code < 0x100) return HexEscape("\\x", code, absl::kZeroPad2, piece);
    if (code < 0x10000) return HexEscape("\\u", code, absl::kZeroPad4, piece);
    HexEscape("\\U", code, absl::kZeroPad8, piece);
  }));
  out.Append(quote);
}

void WriteRepr(const Value& value, Text& out) {
  Budget::Step();
  if (value.is_text()) return WriteStringRepr(value.text(), out);
  if (value.is_bool()) return out.Append(value.truth() ? "True" : "False");
  if (value.is_int()) return out.Append(absl::StrCat(value.integer()));
  if (value.is_float()) return out.Append(FloatRepr(value.number()));
  if (value.is_none()) return out.Append("None");
  if (value.is_undefined()) return out.Append("Undefined");
  if (value.is_list()) {
    const bool tuple = value.list_kind() == ListKind::kTuple;
    out.Append(tuple ? "(" : "[");
    for (const Value& item : value.items()) {
      if (&item != value.items().data()) out.Append(", ");
      WriteRepr(item, out);
    }
    return out.Append(!tuple ? "]" : value.items().size() == 1 ? ",)" : ")");
  }
  if (!value.is_dict()) return out.Append(absl::StrCat("<", value.type_name(), ">"));
  out.Append("{");
  for (const auto& entry : value.entries()) {
    if (&entry != value.entries().data()) out.Append(", ");
    WriteRepr(entry.first, out);
    out.Append(": ");
    WriteRepr(entry.second, out);
  }
  out.Append("}");
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void Write(const Value& value) {
    Budget::Step();
    if (value.is_text()) return WriteString(value.text());
    if (value.is_list()) {
      return WriteAll("[", value.items(), "]", [&](const Value& item) { Write(item); });
    }
    if (!value.is_dict()) return out_.Append(Scalar(value));
    Entries entries = value.entries();
    if (style_.sort_keys) std::ranges::stable_sort(entries, Less, &Entries::value_type::first);
    WriteAll("{", entries, "}", [&](const auto& entry) {
      WriteString(entry.first.is_text() ? entry.first.text() : Text(Scalar(entry.first)));
      out_.Append(style_.key_separator);
      Write(entry.second);
    });
  }

 private:
  static std::string Scalar(const Value& value) {
    if (value.is_none()) return "null";
    if (value.is_bool()) return value.truth() ? "true" : "false";
    if (!value.is_number()) value.FailAs("a value that JSON can hold");
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
    return Repr(value).bytes();
  }

  void WriteString(const Text& text) {
    out_.Append("\"");
    out_.Append(MapChars(text, [&](char32_t code, std::string& piece) {
      if (ShortEscape(code, "\"\\\n\r\t\b\f", "\"\\nrtbf", piece)) return;
      if (code >= 0x20 && (code < 0x7F || !style_.ensure_ascii)) return AppendUtf8(code, piece);
      if (code < 0x10000) return HexEscape("\\u", code, absl::kZeroPad4, piece);
      HexEscape("\\u", 0xD800 + ((code - 0x10000) >> 10), absl::kZeroPad4, piece);
      HexEscape("\\u", 0xDC00 + (code & 0x3FF), absl::kZeroPad4, piece);
    }));
    out_.Append("\"");
  }

  template <typename Elements, typename WriteOne>
  void WriteAll(std::string_view open, const Elements& elements, std::string_view close,
                const WriteOne& write_one) {
    out_.Append(open);
    ++level_;
    for (const auto& element : elements) {
      if (&element != elements.data()) out_.Append(style_.item_separator);
      NewLine();
      write_one(element);
    }
    --level_;
    if (!elements.empty()) NewLine();
    out_.Append(close);
  }

  void NewLine() {
    if (!style_.indent) return;
    out_.Append("\n");
    for (int i = 0; i < level_; ++i) out_.Append(*style_.indent);
  }

  const JsonStyle& style_;
  Text& out_;
  int level_ = 0;
};

}  // namespace

Text Str(const Value& value) {
  if (value.is_text()) return value.text().Slice(0, value.text().size());
  return value.is_undefined() ? Text() : Repr(value);
}

Text Repr(const Value& value) {
  Text out;
  WriteRepr(value, out);
  return out;
}

Text ToJson(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(style, out).Write(value);
  return out;
}

}  // namespace drover::jinja
