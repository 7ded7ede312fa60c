#include "daemon/frontend/common/response_format.h"

#include "absl/strings/str_cat.h"

namespace drover {
namespace {

class FormatReader {
 public:
  void OpenAi(const BodyField& format) {
    const std::string type = format["type"].Text();
    if (type == "json_object" || type == "json_schema") {
      // The schema is always enforced, so `strict` changes nothing.
      format["json_schema"].Accept({"name", "strict"});
      const BodyField schema = format["json_schema"] ? format["json_schema"].Required("schema")
                               : type == "json_schema" && !format["schema"]
                                   ? format.Required("json_schema")
                                   : format["schema"];
      if (schema) {
        SetBy(schema).set_json_schema(schema.TextOrJson());
      } else {
        SetBy(format).set_json_object(true);
      }
    } else if (format && !format.json().empty() && type != "text") {
      format["type"].Expected("text, json_object or json_schema");
    }
  }

  // The members of `object` that are named `prefix` and then a kind.
  void Vllm(const BodyField& object, std::string_view prefix) {
    const auto member = [&](std::string_view kind) { return object[absl::StrCat(prefix, kind)]; };
    Schema(member("json"));
    Grammar(member("grammar"));
    if (const BodyField regex = member("regex"); !regex.Text().empty())
      SetBy(regex).set_regex(regex.Text());
    if (const BodyField choice = member("choice")) {
      if (!choice.json().is_array()) return choice.Expected("a list of strings");
      if (choice.json().empty()) choice.Fail("may not be empty");
      v1::Choices& choices = *SetBy(choice).mutable_choices();
      for (const OrderedJson& text : choice.json()) {
        if (!text.is_string()) return choice.Fail("may hold only strings");
        choices.add_texts(text.get<std::string>());
      }
    }
    if (member("json_object").Bool().value_or(false))
      SetBy(member("json_object")).set_json_object(true);
  }

  void Schema(const BodyField& field) {
    if (field.TextOrJson().empty()) return;
    // A schema says more than "any object", which clients often send beside it.
    if (out_.has_json_object()) out_.Clear();
    SetBy(field).set_json_schema(field.TextOrJson());
  }

  void Grammar(const BodyField& field) {
    if (std::string text = field.Text(); !text.empty()) SetBy(field).set_grammar(std::move(text));
  }

  v1::ResponseFormat Take() { return std::move(out_); }

 private:
  // Returns the format for `field` to set. Fails the field if another has already set it.
  v1::ResponseFormat& SetBy(const BodyField& field) {
    if (out_.kind_case() != v1::ResponseFormat::KIND_NOT_SET)
      field.Fail("cannot be combined with " + set_by_);
    set_by_ = field.name();
    return out_;
  }

  v1::ResponseFormat out_;
  std::string set_by_;
};

}  // namespace

v1::ResponseFormat ReadResponseFormat(const BodyField& body) {
  FormatReader reader;
  reader.OpenAi(body["response_format"]);
  reader.Schema(body["json_schema"]);
  reader.Grammar(body["grammar"]);
  reader.Vllm(body, "guided_");
  const BodyField structured = body["structured_outputs"];
  reader.Vllm(structured, "");
  for (const char* key : {"structural_tag", "whitespace_pattern", "disable_any_whitespace",
                          "disable_additional_properties"}) {
    if (structured[key] && structured[key].json() != false)
      structured[key].Fail("is not served, and would change the answer; leave it out");
  }
  return reader.Take();
}

}  // namespace drover
