#include "daemon/journal/database.h"

#include <sqlite3.h>

#include "lib/errors/macros.h"

namespace drover {

int64_t Database::Row::Number(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Database::Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(sqlite3* connection) : connection_(connection, sqlite3_close) {}

absl::StatusOr<Database> Database::Open(const std::filesystem::path& file) {
  sqlite3* connection = nullptr;
  const int code = sqlite3_open(file.c_str(), &connection);
  Database database(connection);
  if (code != SQLITE_OK) return database.Error();
  return database;
}

absl::Status Database::Error() const {
  const int code = sqlite3_errcode(connection_.get());
  const bool corrupt = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  return {corrupt ? absl::StatusCode::kDataLoss : absl::StatusCode::kUnavailable,
          sqlite3_errmsg(connection_.get())};
}

absl::Status Database::Run(std::string_view sql, std::initializer_list<Value> values,
                           const OnRow& on_row) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &statement,
                         nullptr) != SQLITE_OK) {
    // Our statements are fixed, so an error in one means that the schema is damaged.
    const bool bad_sql = sqlite3_errcode(connection_.get()) == SQLITE_ERROR;
    return bad_sql ? absl::DataLossError(Error().message()) : Error();
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  for (int index = 1; const Value& value : values) {
    const auto* bytes = std::get_if<std::string_view>(&value);
    const int code =
        bytes == nullptr
            ? sqlite3_bind_int64(statement, index, std::get<int64_t>(value))
            : sqlite3_bind_blob64(statement, index, bytes->empty() ? "" : bytes->data(),
                                  bytes->size(), SQLITE_STATIC);
    if (code != SQLITE_OK) return Error();
    ++index;
  }
  while (true) {
    const int code = sqlite3_step(statement);
    if (code != SQLITE_ROW) return code == SQLITE_DONE ? absl::OkStatus() : Error();
    if (on_row) RETURN_IF_ERROR(on_row(Row(statement)));
  }
}

absl::Status Database::InTransaction(const std::function<absl::Status()>& work) {
  absl::Status status = Run("BEGIN IMMEDIATE");
  if (status.ok()) status = work();
  if (status.ok()) status = Run("COMMIT");
  if (sqlite3_get_autocommit(connection_.get()) == 0) Run("ROLLBACK").IgnoreError();
  return status;
}

}  // namespace drover
