#include "daemon/journal/journal.h"

#include <gmock/gmock.h>

#include <csignal>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "lib/download/files.h"
#include "tests/daemon/journal/faulty_disk.h"
#include "tests/support/daemon.h"
#include "tests/support/expect.h"
#include "tests/support/models.h"

namespace drover::test {
namespace {

JobRecord AddJob(Journal& journal, const std::string& id, const std::string& prompt) {
  JobRecord record;
  record.job.set_id(id);
  record.job.set_state(v1::JOB_STATE_CANCELLED);
  record.job.mutable_end_time()->set_seconds(absl::ToUnixSeconds(absl::Now()));
  state::v1::JobRequest request;
  request.mutable_chat()->add_messages()->set_content(prompt);
  Must(journal.Add(record, request));
  return record;
}

absl::Status AddParts(Journal& journal, JobRecord& record, int count) {
  JobRecord next = record;
  state::v1::JobParts parts;
  for (int i = 0; i < count; ++i) {
    parts.add_parts()->set_content(absl::StrCat(next.job.parts(), std::string(100, 'x')));
    next.job.set_parts(next.job.parts() + 1);
  }
  const Journal::Update update{&next, &parts};
  absl::Status status = journal.Write({&update, 1});
  if (status.ok()) record = next;
  return status;
}

// Each job's number of parts, all of which are checked.
std::map<std::string, uint64_t> ReadAll(Journal& journal) {
  std::map<std::string, uint64_t> jobs;
  for (const JobRecord& record : Must(journal.Jobs())) {
    Must(journal.Request(record.number));
    uint64_t& read = jobs[record.job.id()];
    while (read < record.job.parts()) {
      const state::v1::JobParts parts = Must(journal.PartsFrom(record.number, read));
      for (const v1::StreamChatResponse& part : parts.parts())
        EXPECT_EQ(part.content(), absl::StrCat(read++, std::string(100, 'x')));
    }
  }
  return jobs;
}

TEST(Journal, APowerCutAtAnyWriteLosesNothingThatWasAcknowledged) {
  using Jobs = std::map<std::string, uint64_t>;
  struct Cut {
    std::map<std::string, std::string> files;
    size_t step;  // It must hold the state before this step, or the one after it.
  };
  std::vector<Jobs> states = {{}};
  std::vector<Cut> cuts;
  {
    const TempDir dir;
    FaultyDisk disk;
    std::minstd_rand random(1);
    disk.before_each_change = [&] {
      if (states.size() == 1 || random() % 8 == 0)
        cuts.push_back({disk.AfterPowerCut(random), states.size() - 1});
    };
    const std::unique_ptr<Journal> journal = Must(Journal::Open(dir.path()));
    std::vector<JobRecord> records;
    for (int step = 0; step < 80; ++step) {
      if (records.empty() || random() % 3 == 0) {
        records.push_back(
            AddJob(*journal, absl::StrCat("job", step), std::string(random() % 9000, 'p')));
      } else if (random() % 6 == 0) {
        Must(journal->Delete({&records.front().number, 1}));
        records.erase(records.begin());
      } else {
        Must(AddParts(*journal, records[random() % records.size()],
                      1 + static_cast<int>(random() % 30)));
      }
      Jobs& now = states.emplace_back();
      for (const JobRecord& record : records) now[record.job.id()] = record.job.parts();
    }
    disk.before_each_change = [] {};
  }
  ASSERT_GT(cuts.size(), 100);
  for (size_t i = 0; i < cuts.size(); ++i) {
    SCOPED_TRACE(i);
    const TempDir dir;
    const std::filesystem::path folder = PrivateFolder::PathOf(dir / "store", "journal");
    Must(MakeFolder(folder));
    for (const auto& [name, content] : cuts[i].files) std::ofstream(folder / name) << content;
    const auto expected = testing::AnyOf(states[cuts[i].step], states[cuts[i].step + 1]);
    if (i % 40 == 39) {
      const Daemon daemon(dir, DeviceConfig());
      const v1::ListJobsResponse list = Must(daemon.client().ListJobs());
      Jobs listed;
      for (const v1::Job& job : list.jobs()) listed[job.id()] = job.parts();
      EXPECT_THAT(listed, expected);
    }
    EXPECT_THAT(ReadAll(*Must(Journal::Open(folder))), expected);
  }
}

TEST(Journal, AFullDiskRefusesNewJobsAndTheReserveLetsTheOthersFinish) {
  const TempDir dir;
  FaultyDisk disk;
  const std::unique_ptr<Journal> journal = Must(Journal::Open(dir.path()));
  JobRecord record = AddJob(*journal, "old", "hi");
  disk.is_full = [&] { return std::filesystem::exists(dir / "reserve"); };
  EXPECT_ANY_THROW(AddJob(*journal, "new", "hi"));
  Must(AddParts(*journal, record, 3));

  disk.is_full = [] { return true; };
  EXPECT_TRUE(absl::IsUnavailable(AddParts(*journal, record, 2)));
  disk.is_full = [] { return false; };
  Must(AddParts(*journal, record, 4));
  EXPECT_THAT(ReadAll(*journal), testing::ElementsAre(testing::Pair("old", 7)));
  EXPECT_TRUE(journal->damage().ok());
}

TEST(Journal, AChangedByteInAReplyIsFoundAndDeletedTextIsGone) {
  const TempDir dir;
  std::unique_ptr<Journal> journal = Must(Journal::Open(dir.path()));
  JobRecord kept = AddJob(*journal, "kept", "hi");
  Must(AddParts(*journal, kept, 1));
  const JobRecord secret = AddJob(*journal, "gone", "my secret");
  Must(journal->Delete({&secret.number, 1}));
  for (const char* name : {"journal.db", "journal.db-wal"})
    EXPECT_THAT(ReadFile(dir / name), testing::Not(testing::HasSubstr("my secret")));
  journal.reset();

  std::string bytes = ReadFile(dir / "journal.db");
  bytes.at(bytes.find("xxxx")) = 'y';
  dir.Write("journal.db", bytes);
  journal = Must(Journal::Open(dir.path()));
  EXPECT_TRUE(absl::IsAborted(journal->PartsFrom(kept.number, 0).status()));
  EXPECT_TRUE(journal->damage().ok());
}

TEST(Journal, AJobWhoseRowIsGoneHoldsUpNoOther) {
  const TempDir dir;
  const std::unique_ptr<Journal> journal = Must(Journal::Open(dir.path()));
  JobRecord gone = AddJob(*journal, "gone", "hi");
  JobRecord kept = AddJob(*journal, "kept", "hi");
  Must(journal->Delete({&gone.number, 1}));
  Must(AddParts(*journal, gone, 1));
  Must(AddParts(*journal, kept, 2));
  EXPECT_THAT(ReadAll(*journal), testing::ElementsAre(testing::Pair("kept", 2)));
}

TEST(Journal, AJobThatGetsALostJobsNumberGetsNoneOfItsReply) {
  const TempDir dir;
  {
    const std::unique_ptr<Journal> journal = Must(Journal::Open(dir.path()));
    JobRecord lost = AddJob(*journal, "lost", "hi");
    for (int i = 0; i < 2; ++i) Must(AddParts(*journal, lost, 3));
  }
  for (const char* damage : {"DELETE FROM jobs", "DELETE FROM sqlite_sequence"}) {
    Database database = Must(Database::Open(dir / "journal.db"));
    Must(database.Run("PRAGMA foreign_keys = OFF"));
    Must(database.Run(damage));
  }
  const std::unique_ptr<Journal> journal = Must(Journal::Open(dir.path()));
  JobRecord next = AddJob(*journal, "next", "hi");
  ASSERT_EQ(next.number, 1);
  Must(AddParts(*journal, next, 8));
  EXPECT_EQ(Must(journal->PartsFrom(next.number, 4)).parts_size(), 4);
}

TEST(Journal, OneFromALaterReleaseIsLeftAsItIs) {
  const TempDir dir;
  Must(Must(Database::Open(dir / "journal.db")).Run("PRAGMA user_version = 2"));
  const std::string before = ReadFile(dir / "journal.db");
  const absl::Status status = Journal::Open(dir.path()).status();
  EXPECT_TRUE(absl::IsFailedPrecondition(status));
  EXPECT_THAT(status.message(), testing::HasSubstr("schema version 2"));
  EXPECT_EQ(ReadFile(dir / "journal.db"), before);
}

}  // namespace
}  // namespace drover::test
