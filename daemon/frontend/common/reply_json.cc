#include "daemon/frontend/common/reply_json.h"

#include <charconv>
#include "absl/strings/str_cat.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

OrderedJson TokenJson(const wire::Token& token) {
  return {{"token", ToValidUtf8(token.text())},
          {"logprob", token.logprob()},
          {"bytes", std::vector<uint8_t>(token.text().begin(), token.text().end())}};
}

}  // namespace

std::string NamedEvent(std::string_view name, std::string_view json) {
  return absl::StrCat("event: ", name, "\ndata: ", json, "\n\n");
}

OrderedJson DroverJson(const v1::Finish& finish, const std::vector<std::string>& unread) {
  OrderedJson out = {{"seed", finish.seed()},
                     {"device", finish.device()},
                     {"resumes", finish.resumes()},
                     {"reasoning_cut", finish.reasoning_cut()}};
  for (const std::string& name : finish.ignored()) out["ignored"].push_back(name);
  for (const std::string& name : unread) out["ignored"].push_back(name);
  return out;
}

OrderedJson LogprobsJson(std::span<const wire::Token> tokens) {
  OrderedJson list = OrderedJson::array();
  for (const wire::Token& token : tokens) {
    OrderedJson& top = list.emplace_back(TokenJson(token))["top_logprobs"] = OrderedJson::array();
    for (const wire::Token& other : token.top()) top.push_back(TokenJson(other));
  }
  return list;
}

void AppendFloats(std::span<const float> values, std::string& out) {
  out += '[';
  for (const float& value : values) {
    std::array<char, 32> digits;
    if (&value != values.data()) out += ',';
    out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  }
  out += ']';
}

}  // namespace drover
