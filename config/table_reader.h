#pragma once

#include <toml++/toml.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "config/settings.h"
#include "drover/v1/inference.pb.h"

namespace drover {

// `file` is used only in error messages.
absl::StatusOr<toml::table> ParseToml(std::string_view text, const std::filesystem::path& file);

// Reads the keys of one TOML table into settings. An absent key leaves its setting unchanged.
// Finish() returns the first error, with file and line.
class TableReader {
 public:
  using Section = std::function<void(TableReader&)>;

  TableReader(const toml::table& table, std::filesystem::path file);

  // Has `read` go through its keys with nothing to read, and returns the values that they have. A
  // setting that is not set has an empty value.
  static std::vector<v1::Setting> ListValues(const Origins& origins, const Section& read);
  bool listing() const { return listed_ != nullptr; }
  // Records where the keys that are read from now on were found, also in subsections.
  void RecordOrigins(Origins& origins);

  void Bool(std::string_view key, bool& out);
  void Int(std::string_view key, int& out, int low, int high);
  void Int(std::string_view key, std::optional<int>& out, int low, int high);
  void Number(std::string_view key, std::optional<double>& out, double low, double high);
  void Text(std::string_view key, std::string& out);
  void Choice(std::string_view key, std::string& out, const std::vector<std::string>& choices);
  // Like Text(), but keeps white space and allows an empty string.
  void Exact(std::string_view key, std::string& out);
  // Replaces the contents of `out`.
  void List(std::string_view key, std::vector<std::string>& out, bool may_be_empty = false);
  void Path(std::string_view key, std::filesystem::path& out);
  void Duration(std::string_view key, absl::Duration& out, absl::Duration low);
  void Size(std::string_view key, uint64_t& out, uint64_t low, uint64_t high);
  void Size(std::string_view key, std::optional<uint64_t>& out, uint64_t low, uint64_t high);
  // A table with any keys, as the text of a JSON object.
  void Json(std::string_view key, std::string& out);
  void CpuSet(std::string_view key, std::vector<int>& out);
  // `read` is first called with an empty table, to learn which keys the section accepts.
  void Table(std::string_view key, const Section& read);
  bool empty() const { return table_.empty(); }
  void Tables(std::string_view key, const Section& read_each);

  bool Has(std::string_view key) const { return table_.contains(key); }
  void Require(std::string_view key);
  // If `status` is an error and `key` is present, records the error at that key's line.
  void Check(std::string_view key, const absl::Status& status);

  // Makes a path absolute: "~/" is the home folder, and relative paths start at the file's folder.
  std::filesystem::path Resolve(std::string_view path) const;

  absl::Status Finish() const;

 private:
  // `current` is the setting's value in TOML, or empty if it is not set.
  const toml::node* Find(std::string_view key, std::string current);
  void ReadSection(std::string_view key, const toml::table& table, const Section& read);
  void Expected(std::string_view key, std::string_view what);
  absl::Status ErrorAt(const toml::source_region& where, std::string_view message) const;

  const toml::table& table_;
  std::filesystem::path file_;
  std::vector<std::string> known_;
  // (key, section) pairs, for hints about misplaced keys.
  std::vector<std::pair<std::string, std::string>> nested_;
  absl::Status error_;
  std::string path_;    // The dotted path of this table in the file.
  std::string prefix_;  // The part of it that the keys in the next two start with.
  Origins* origins_ = nullptr;
  std::vector<v1::Setting>* listed_ = nullptr;
};

}  // namespace drover
