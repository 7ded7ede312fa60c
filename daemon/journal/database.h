#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <variant>

#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace drover {

// One SQLite connection. A corrupt file gives kDataLoss, and any other error kUnavailable. Not
// thread-safe.
class Database {
 public:
  // A number or a blob, for a `?` in a statement.
  using Value = std::variant<int64_t, std::string_view>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Number(int column) const;
    std::string_view Bytes(int column) const;  // Valid until the next row.

   private:
    sqlite3_stmt* statement_;
  };
  using OnRow = std::function<absl::Status(const Row&)>;

  static absl::StatusOr<Database> Open(const std::filesystem::path& file);

  // Runs one statement.
  absl::Status Run(std::string_view sql, std::initializer_list<Value> values = {},
                   const OnRow& on_row = nullptr);
  // Commits what `work` does, or rolls it back if that fails.
  absl::Status InTransaction(const std::function<absl::Status()>& work);

 private:
  explicit Database(sqlite3* connection);
  absl::Status Error() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace drover
