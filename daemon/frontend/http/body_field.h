#pragma once

#include <optional>
#include <string>
#include <vector>
#include "daemon/chat/json/json.h"

namespace drover {

// A value in a request's body, which knows its own name. Null counts as absent. A value of the
// wrong type reads as absent too, and leaves the first such error in the status that all share.
class BodyField {
 public:
  BodyField(const OrderedJson& json, std::string name, absl::Status& error)
      : json_(&json), name_(std::move(name)), error_(&error) {}

  const OrderedJson& json() const { return *json_; }
  const std::string& name() const { return name_; }
  explicit operator bool() const { return !json_->is_null(); }

  BodyField operator[](std::string_view key) const;
  // The member `key`, or if that is absent, the one with its other name.
  BodyField Either(std::string_view key, std::string_view alias) const;
  BodyField Required(std::string_view key) const;

  std::string Text() const;
  // A string as it is, and anything else as JSON.
  std::string TextOrJson() const;
  std::optional<bool> Bool() const;
  std::optional<double> Number() const;
  std::optional<int32_t> Int() const;
  std::vector<int32_t> Ids() const;
  std::vector<BodyField> Items() const;
  // The items of a list of texts or of lists of ids; a single text or list of ids is the only one.
  std::vector<BodyField> Prompts() const;

  void Fail(std::string_view why) const;
  // "must be `what`, not" the value.
  void Expected(std::string_view what) const;

 private:
  bool Is(bool right_type, std::string_view what) const;

  const OrderedJson* json_;
  std::string name_;
  absl::Status* error_;
};

}  // namespace drover
