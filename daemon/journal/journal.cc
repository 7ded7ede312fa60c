#include "daemon/journal/journal.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/download/digest.h"
#include "lib/download/files.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

using Row = Database::Row;

constexpr const char* kDatabaseFile = "journal.db";
constexpr const char* kReserveFile = "reserve";
constexpr int64_t kReserveBytes = 16 << 20;

// The exclusive mode needs no shared memory. FULL syncs the write-ahead log at each commit.
constexpr std::array kPragmas = {"PRAGMA auto_vacuum = FULL", "PRAGMA journal_mode = WAL",
                                 "PRAGMA synchronous = FULL", "PRAGMA journal_size_limit = 4194304",
                                 "PRAGMA secure_delete = ON", "PRAGMA temp_store = MEMORY",
                                 "PRAGMA foreign_keys = ON"};

// Each `data` is a protobuf message after its CRC32C, since SQLite does not check contents.
constexpr std::array kSchema = {
    // A drover.v1.Job.
    "CREATE TABLE jobs (number INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL,"
    " bytes INTEGER NOT NULL, running INTEGER NOT NULL, strikes INTEGER NOT NULL,"
    " data BLOB NOT NULL)",
    // A JobRequest.
    "CREATE TABLE requests (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,"
    " data BLOB NOT NULL)",
    // JobParts, of which the first has the sequence number `first`.
    "CREATE TABLE parts (job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,"
    " first INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (job, first))",
    "CREATE TABLE history (name BLOB PRIMARY KEY, data BLOB NOT NULL)"};

std::string ChecksumText(std::string_view bytes) {
  return absl::StrFormat("%08x", static_cast<uint32_t>(absl::ComputeCrc32c(bytes)));
}

std::string Encode(const google::protobuf::MessageLite& message) {
  const std::string bytes = message.SerializeAsString();
  return ChecksumText(bytes) + bytes;
}

absl::Status DamagedRecord() { return absl::AbortedError("its record is damaged"); }

absl::Status Decode(std::string_view data, google::protobuf::MessageLite& message) {
  const std::string_view bytes = data.substr(std::min<size_t>(8, data.size()));
  return data.starts_with(ChecksumText(bytes)) && message.ParseFromString(bytes) ? absl::OkStatus()
                                                                                 : DamagedRecord();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Journal>> Journal::Open(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / kDatabaseFile;
  // SQLite would make it readable by all. Its log gets the same mode.
  if (!Fd(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)).valid())
    return DiskError("open", file, errno);
  ASSIGN_OR_RETURN(Database database, Database::Open(file));
  std::unique_ptr<Journal> journal(new Journal(folder, std::move(database)));
  RETURN_IF_ERROR(journal->Prepare());
  return journal;
}

absl::Status Journal::Prepare() {
  RETURN_IF_ERROR(database_.Run("PRAGMA locking_mode = EXCLUSIVE"));
  int64_t version = 0;
  RETURN_IF_ERROR(database_.Run("PRAGMA user_version", {}, [&](const Row& row) {
    version = row.Number(0);
    return absl::OkStatus();
  }));
  if (version > kSchemaVersion) {
    return absl::FailedPreconditionError(absl::StrCat("it has schema version ", version,
                                                      ", and this release reads version ",
                                                      kSchemaVersion, "; upgrade Drover"));
  }
  for (const char* pragma : kPragmas) {
    // It writes to the file each time, which a full disk would refuse.
    if (version == 0 || pragma != kPragmas[0]) RETURN_IF_ERROR(database_.Run(pragma));
  }
  RETURN_IF_ERROR(database_.Run("PRAGMA quick_check(1)", {}, [](const Row& row) {
    return row.Bytes(0) == "ok" ? absl::OkStatus() : absl::DataLossError(Printable(row.Bytes(0)));
  }));
  if (version == kSchemaVersion) return absl::OkStatus();
  return database_.InTransaction([&] {
    for (const char* table : kSchema) RETURN_IF_ERROR(database_.Run(table));
    return database_.Run(absl::StrCat("PRAGMA user_version = ", kSchemaVersion));
  });
}

absl::StatusOr<std::filesystem::path> Journal::SetAside(const std::filesystem::path& folder) {
  return CatchingDiskErrors([&]() -> absl::StatusOr<std::filesystem::path> {
    DeleteSetAside(folder, /*kept=*/2, absl::InfinitePast());
    std::filesystem::path aside =
        folder / absl::FormatTime("corrupt-%Y%m%dT%H%M%E6SZ", absl::Now(), absl::UTCTimeZone());
    std::filesystem::create_directory(aside);
    // The database goes last, so that a new one never meets the old log.
    for (const char* suffix : {"-wal", "-journal", ""}) {
      const std::string name = absl::StrCat(kDatabaseFile, suffix);
      if (std::filesystem::exists(folder / name))
        std::filesystem::rename(folder / name, aside / name);
    }
    return aside;
  });
}

void Journal::DeleteSetAside(const std::filesystem::path& folder, size_t kept, absl::Time oldest) {
  std::vector<std::filesystem::path> all;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error);
       entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    if (entry->path().filename().string().starts_with("corrupt-")) all.push_back(*entry);
  }
  std::ranges::sort(all, std::greater());
  for (size_t i = 0; i < all.size(); ++i) {
    if (i >= kept || FileStamp::Of(all[i]).modified < oldest) Discard(all[i]);
  }
}

absl::Status Journal::NoteDamage(absl::Status status) {
  if (absl::IsDataLoss(status)) damage_.Update(status);
  return status;
}

absl::StatusOr<std::vector<JobRecord>> Journal::Jobs() {
  std::vector<JobRecord> records;
  RETURN_IF_ERROR(NoteDamage(database_.Run(
      "SELECT number, key, bytes, running, strikes, data FROM jobs ORDER BY number", {},
      [&](const Row& row) {
        records.push_back(
            {.number = row.Number(0),
             .key = std::string(row.Bytes(1)),
             .bytes = static_cast<uint64_t>(row.Number(2)),
             .running = row.Number(3) != 0,
             .strikes = static_cast<int>(std::clamp<int64_t>(row.Number(4), 0, 1000))});
        if (!Decode(row.Bytes(5), records.back().job).ok()) records.back().job.Clear();
        return absl::OkStatus();
      })));
  return records;
}

absl::StatusOr<state::v1::JobRequest> Journal::Request(int64_t job) {
  state::v1::JobRequest request;
  RETURN_IF_ERROR(
      NoteDamage(database_.Run("SELECT data FROM requests WHERE job = ?", {job},
                               [&](const Row& row) { return Decode(row.Bytes(0), request); })));
  if (!request.has_chat()) return DamagedRecord();
  return request;
}

absl::StatusOr<state::v1::JobParts> Journal::PartsFrom(int64_t job, uint64_t first) {
  state::v1::JobParts parts;
  uint64_t skipped = 0;
  RETURN_IF_ERROR(NoteDamage(database_.Run(
      "SELECT first, data FROM parts WHERE job = ? AND first <= ? ORDER BY first DESC LIMIT 1",
      {job, static_cast<int64_t>(first)}, [&](const Row& row) {
        skipped = first - row.Number(0);
        return Decode(row.Bytes(1), parts);
      })));
  if (std::cmp_greater_equal(skipped, parts.parts_size())) return DamagedRecord();
  parts.mutable_parts()->DeleteSubrange(0, static_cast<int>(skipped));
  return parts;
}

absl::Status Journal::MakeReserve() {
  const std::filesystem::path file = folder_ / kReserveFile;
  if (FileStamp::Of(file).size == kReserveBytes) return absl::OkStatus();
  const Fd reserve(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  const int error = reserve.valid() ? posix_fallocate(reserve.get(), 0, kReserveBytes) : errno;
  if (error == 0) return absl::OkStatus();
  Discard(file);
  return absl::UnavailableError(std::strerror(error));
}

absl::Status Journal::CommitUsingReserve(const std::function<absl::Status()>& work) {
  absl::Status status = database_.InTransaction(work);
  if (absl::IsUnavailable(status)) {
    Discard(folder_ / kReserveFile);
    status = database_.InTransaction(work);
  }
  return NoteDamage(status);
}

absl::Status Journal::Add(JobRecord& record, const state::v1::JobRequest& request) {
  RETURN_IF_ERROR(MakeReserve());
  return NoteDamage(database_.InTransaction([&] {
    RETURN_IF_ERROR(database_.Run(
        "INSERT INTO jobs (key, bytes, running, strikes, data) VALUES (?, ?, 0, 0, ?)"
        " RETURNING number",
        {record.key, static_cast<int64_t>(record.bytes), Encode(record.job)}, [&](const Row& row) {
          record.number = row.Number(0);
          return absl::OkStatus();
        }));
    // In a damaged database, a lost job may have left rows under the same number.
    RETURN_IF_ERROR(database_.Run("DELETE FROM parts WHERE job = ?", {record.number}));
    return database_.Run("INSERT OR REPLACE INTO requests VALUES (?, ?)",
                         {record.number, Encode(request)});
  }));
}

absl::Status Journal::Write(std::span<const Update> updates) {
  return CommitUsingReserve([&] {
    for (const auto& [record, parts] : updates) {
      RETURN_IF_ERROR(database_.Run(
          "UPDATE jobs SET bytes = ?, running = ?, strikes = ?, data = ? WHERE number = ?",
          {static_cast<int64_t>(record->bytes), int64_t{record->running}, int64_t{record->strikes},
           Encode(record->job), record->number}));
      if (parts->parts().empty()) continue;
      const auto first = static_cast<int64_t>(record->job.parts()) - parts->parts_size();
      // A commit that failed while syncing may have been written all the same. Neither that nor a
      // job whose row is gone may break a constraint, which would fail every later commit.
      RETURN_IF_ERROR(database_.Run(
          "INSERT OR REPLACE INTO parts SELECT number, ?, ? FROM jobs WHERE number = ?",
          {first, Encode(*parts), record->number}));
    }
    return absl::OkStatus();
  });
}

absl::Status Journal::Delete(std::span<const int64_t> jobs) {
  const auto delete_all = [&] {
    for (const int64_t job : jobs)
      RETURN_IF_ERROR(database_.Run("DELETE FROM jobs WHERE number = ?", {job}));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(CommitUsingReserve(delete_all));
  // The log still has the old pages. If this fails, later writes overwrite them.
  NoteDamage(database_.Run("PRAGMA wal_checkpoint(TRUNCATE)")).IgnoreError();
  return absl::OkStatus();
}

absl::Status Journal::ReadHistory(std::string_view name, google::protobuf::MessageLite& value) {
  return NoteDamage(
      database_.Run("SELECT data FROM history WHERE name = ?", {name}, [&](const Row& row) {
        if (!Decode(row.Bytes(0), value).ok()) value.Clear();
        return absl::OkStatus();
      }));
}

absl::Status Journal::WriteHistory(std::string_view name,
                                   const google::protobuf::MessageLite& value) {
  return NoteDamage(
      database_.Run("INSERT OR REPLACE INTO history VALUES (?, ?)", {name, Encode(value)}));
}

}  // namespace drover
