#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "daemon/chat/json/json.h"

namespace drover {

// What the fields of one body record as they are read.
class BodyRecord {
 public:
  // The first error.
  const absl::Status& error() const { return error_; }
  // The names of up to 64 members that were never looked up, in objects that were read by name.
  std::vector<std::string> Unread() const;

 private:
  friend class BodyField;

  absl::Status error_;
  std::map<const OrderedJson*, std::string> objects_;  // With their names.
  std::set<const OrderedJson*> members_;
};

// A JSON value in a request's body, with its path for error messages. Null counts as absent. A
// value of the wrong type also reads as absent, and records an error. The JSON and the record must
// outlive this object.
class BodyField {
 public:
  BodyField(const OrderedJson& json, std::string name, BodyRecord& record)
      : json_(&json), name_(std::move(name)), record_(&record) {}

  const OrderedJson& json() const { return *json_; }
  const std::string& name() const { return name_; }
  explicit operator bool() const { return !json_->is_null(); }

  BodyField operator[](std::string_view key) const;
  // The member `key`, or the member `alias` if `key` is absent.
  BodyField Either(std::string_view key, std::string_view alias) const;
  BodyField Required(std::string_view key) const;
  // Marks members that need no handling, so that they are not reported as unread.
  void Accept(std::initializer_list<std::string_view> keys) const;

  std::string Text() const;
  // Like Text(), but records an error unless the text is one of `words`.
  std::string OneOf(std::initializer_list<std::string_view> words) const;
  // Returns a string unchanged, and any other value serialized as JSON.
  std::string TextOrJson() const;
  std::optional<bool> Bool() const;
  std::optional<double> Number() const;
  std::optional<int32_t> Int() const;
  std::vector<int32_t> Ids() const;
  std::vector<BodyField> Items() const;
  // Splits a prompt field into prompts. A text or a list of token ids is one prompt, and a list of
  // those is several.
  std::vector<BodyField> Prompts() const;

  void Fail(std::string_view why) const;
  // Records the error "<name> must be <what>, not <value>".
  void Expected(std::string_view what) const;

 private:
  bool Is(bool right_type, std::string_view what) const;

  const OrderedJson* json_;
  std::string name_;
  BodyRecord* record_;
};

}  // namespace drover
