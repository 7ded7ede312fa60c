#include "daemon/chat/tools/call_writer.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "daemon/chat/tools/text_pattern.h"

namespace drover {
namespace {

using jinja::Text;

void AppendLiteral(const OrderedJson& value, std::string_view quote, Text& out) {
  if (value.is_string() && !quote.empty()) {
    out.Append(quote);
    out.Append(value.get_ref<const std::string&>(), /*untrusted=*/true);
    return out.Append(quote);
  }
  if (!value.is_structured()) return out.Append(Dump(value), /*untrusted=*/true);
  const std::string_view space = quote.empty() ? " " : "";
  out.Append(value.is_object() ? "{" : "[");
  bool first = true;
  for (const auto& [key, item] : value.items()) {
    if (!std::exchange(first, false)) out.Append(absl::StrCat(",", space));
    if (value.is_object())
      out.Append(absl::StrCat(quote.empty() ? Dump(key) : key, ":", space), /*untrusted=*/true);
    AppendLiteral(item, quote, out);
  }
  out.Append(value.is_object() ? "}" : "]");
}

// A placeholder that has no value is left out.
void AppendFilled(std::string_view pattern, const std::map<std::string_view, Text>& values,
                  Text& out) {
  while (true) {
    const std::string_view literal = LiteralStart(pattern);
    out.Append(literal);
    pattern.remove_prefix(literal.size());
    if (pattern.empty()) return;
    const std::string_view placeholder = pattern.substr(0, pattern.find('}') + 1);
    if (values.contains(placeholder)) out.Append(values.at(placeholder));
    pattern.remove_prefix(placeholder.size());
  }
}

Text ArgumentsText(const v1::ReplyFormat& format, const OrderedJson& arguments) {
  Text out;
  if (format.argument().empty()) {
    AppendLiteral(arguments, format.quote(), out);
    return out;
  }
  for (const auto& [key, value] : arguments.items()) {
    if (!out.empty()) out.Append(format.argument_separator());
    const bool raw = value.is_string() && !format.text_argument().empty();
    Text text(raw ? value.get<std::string>() : "", /*untrusted=*/true);
    if (!raw) AppendLiteral(value, format.quote(), text);
    AppendFilled(raw ? format.text_argument() : format.argument(),
                 {{kKey, Text(key, /*untrusted=*/true)}, {kValue, text}}, out);
  }
  return out;
}

}  // namespace

Text WriteCalls(const v1::ReplyFormat& format, std::span<const PastCall> calls) {
  const std::string separator = format.call_separator().empty()
                                    ? format.calls_close() + "\n" + format.calls_open()
                                    : format.call_separator();
  Text out;
  for (size_t i = 0; i < calls.size(); ++i) {
    AppendFilled(absl::StrCat(i == 0 ? format.calls_open() : separator, format.call(),
                              i + 1 == calls.size() ? format.calls_close() : ""),
                 {{kName, Text(calls[i].name, /*untrusted=*/true)},
                  {kId, Text(absl::StrCat(i))},
                  {kArguments, ArgumentsText(format, calls[i].arguments)}},
                 out);
  }
  return out;
}

std::string SpacedJson(const OrderedJson& value) {
  Text out;
  AppendLiteral(value, "", out);
  return out.bytes();
}

}  // namespace drover
