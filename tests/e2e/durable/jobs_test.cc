// Background requests, through gRPC.
#include <sys/resource.h>
#include <fstream>

#include "absl/strings/str_join.h"
#include "tests/e2e/durable/fixture.h"

namespace drover::test {
namespace {

using Jobs = Durable;

TEST_F(Jobs, OneFinishesThroughKillsAndAWatcherMissesAndRepeatsNothing) {
  Serve(Babbler());
  v1::StreamChatRequest request = Ask("hi", 60);
  request.mutable_sampling()->clear_seed();
  Hold();
  const std::string id = Submit(request);
  Restart(SIGKILL);
  std::vector<std::string> seen;
  std::atomic<bool> begun = false;
  auto watch = std::async(std::launch::async, [&, own = client()] {
    return own.WatchJob(Naming<v1::WatchJobRequest>(id),
                        [&](const v1::WatchJobResponse& response) {
                          EXPECT_EQ(response.sequence(), seen.size());
                          if (response.has_part()) seen.push_back(response.part().content());
                          return begun = true;
                        },
                        {.timeout = absl::Minutes(2)});
  });
  WaitUntil("it has output", [&] { return begun.load(); });
  Restart(SIGKILL);
  Restart(SIGTERM);
  Release();
  Must(watch.get());

  const v1::GetJobResponse job = Job(id);
  EXPECT_EQ(job.job().state(), v1::JOB_STATE_COMPLETED);
  EXPECT_EQ(job.job().priority(), 100);
  EXPECT_EQ(job.reply().finish().usage().completion_tokens(), 60);
  request.mutable_sampling()->set_seed(job.reply().finish().seed());
  EXPECT_EQ(job.reply().content(), Stream(client(), request).text);
  EXPECT_EQ(absl::StrJoin(seen, ""), job.reply().content());

  auto from = Naming<v1::WatchJobRequest>(id);
  from.set_from_sequence(3);
  std::vector<std::string> again(seen.begin(), seen.begin() + 3);
  Must(client().WatchJob(from, [&](const v1::WatchJobResponse& response) {
    if (response.has_part()) again.push_back(response.part().content());
    return true;
  }));
  EXPECT_EQ(again, seen);
}

TEST_F(Jobs, AnEngineThatCannotResumeStartsOverAndShowsOnlyItsWholeReply) {
  dir.Write("no-resume", "");
  Serve(Babbler());
  Hold();
  const std::string id = Submit(Ask("hi"));
  AwaitHeld();
  End(SIGKILL);
  Release();
  Start();
  EXPECT_EQ(AwaitEnd(id).reply().content(), Stream(client(), Ask("hi")).text);
  EXPECT_EQ(Job(id).job().parts(), 1);
}

TEST_F(Jobs, TheyAreListedCancelledAndDeletedOnlyWithTheirOwnKey) {
  dir.Write("keys", "admin first-0123456789abcdef\ninference second-0123456789abcdef\n");
  setenv("DROVER_API_KEY", "first-0123456789abcdef", 1);
  Serve(Babbler(), "keys_file = 'keys'");
  Hold();
  const std::string first = Submit(Ask("a"));
  AwaitParts(first);
  const std::vector<std::string> ids = {first, Submit(Ask("b")), Submit(Ask("c"))};
  const Client stranger(running->address(), {.api_key = "second-0123456789abcdef"});
  EXPECT_EQ(Must(stranger.ListJobs()).jobs_size(), 0);
  EXPECT_EQ(ReasonName(stranger.GetJob(Naming<v1::GetJobRequest>(ids[0]))), "JOB_NOT_FOUND");
  EXPECT_EQ(ReasonName(stranger.CancelJob(Naming<v1::CancelJobRequest>(ids[0]))), "JOB_NOT_FOUND");
  EXPECT_EQ(ReasonName(stranger.DeleteJob(Naming<v1::DeleteJobRequest>(ids[0]))), "JOB_NOT_FOUND");
  EXPECT_EQ(ReasonName(stranger.WatchJob(Naming<v1::WatchJobRequest>(ids[0]), nullptr)),
            "JOB_NOT_FOUND");

  const std::string as_first = "Authorization: Bearer first-0123456789abcdef\r\n";
  const std::string path =
      "/v1/responses/" +
      Http()
          .Post("/v1/responses", {{"input", "hi"}, {"background", true}}, as_first)
          .json()
          .value("id", "");
  for (const char* rest : {"", "?stream=true", "/input_items"})
    EXPECT_EQ(Http().Get(path + rest, "Authorization: Bearer second-0123456789abcdef\r\n").status,
              404);
  Must(client().DeleteJob(Naming<v1::DeleteJobRequest>(path.substr(path.rfind('/') + 1))));

  v1::ListJobsRequest list;
  list.set_page_size(2);
  const v1::ListJobsResponse page = Must(client().ListJobs(list));
  ASSERT_EQ(page.jobs_size(), 2);
  EXPECT_EQ(page.jobs(0).id(), ids[2]);
  list.set_page_token(page.next_page_token());
  EXPECT_EQ(Must(client().ListJobs(list)).jobs(0).id(), ids[0]);
  EXPECT_EQ(Must(client().ListJobs(list)).next_page_token(), "");
  list.set_page_token("2");
  EXPECT_EQ(ReasonName(client().ListJobs(list)), "INVALID_ARGUMENT");

  Must(client().CancelJob(Naming<v1::CancelJobRequest>(ids[0])));
  Must(client().DeleteJob(Naming<v1::DeleteJobRequest>(ids[1])));
  WaitUntil("their slots are free", [&] { return running->Worker().running_requests() == 1; });
  Restart(SIGKILL);
  Release();
  EXPECT_EQ(AwaitEnd(ids[2]).job().state(), v1::JOB_STATE_COMPLETED);
  EXPECT_EQ(Job(ids[0]).job().state(), v1::JOB_STATE_CANCELLED);
  EXPECT_NE(Job(ids[0]).reply().content(), "");
  EXPECT_EQ(Must(client().ListJobs()).jobs_size(), 2);
  unsetenv("DROVER_API_KEY");

  using enum std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(Private("journal")).permissions(), owner_all);
  for (const auto& file : std::filesystem::directory_iterator(Private("journal")))
    EXPECT_EQ(file.status().permissions(), owner_read | owner_write) << file;
}

TEST_F(Jobs, ABadRequestIsRefusedOrFailsWithItsReason) {
  Serve(Babbler(), "", "context = 64");
  v1::SubmitJobRequest submit;
  EXPECT_EQ(ReasonName(client().SubmitJob(submit)), "INVALID_ARGUMENT");
  submit.mutable_complete()->set_prompt("once");
  submit.mutable_complete()->set_model("another");
  EXPECT_EQ(ReasonName(client().SubmitJob(submit)), "MODEL_NOT_FOUND");
  submit.mutable_complete()->clear_model();
  submit.set_priority(0);
  const v1::Job job = Must(client().SubmitJob(submit)).job();
  EXPECT_EQ(job.priority(), 0);
  EXPECT_EQ(AwaitEnd(job.id()).reply().finish().reason(), v1::FINISH_REASON_LENGTH);
  EXPECT_EQ(AwaitEnd(Submit(Ask(std::string(100, 'x')))).job().error().reason(), "PROMPT_TOO_LONG");
}

TEST_F(Jobs, TheyGiveWayToAClientThatWaits) {
  Serve(Babbler(), "", "slots = 1");
  const std::string id = Submit(Ask("SLOW", 3000));
  AwaitParts(id);
  Must(Stream(client(), Ask("hi")).status);
  EXPECT_EQ(Job(id).job().state(), v1::JOB_STATE_IN_PROGRESS);
}

TEST_F(Jobs, TheQuotaRefusesMoreUntilTheyExpire) {
  Serve(Babbler(), "[background]\nquota = '3kB'\nexpiry = '1s'");
  Hold();
  v1::SubmitJobRequest submit;
  *submit.mutable_chat() = Whole(Ask(std::string(2000, 'x')));
  Must(client().SubmitJob(submit));
  EXPECT_EQ(ReasonName(client().SubmitJob(submit)), "QUOTA_EXCEEDED");
  Release();
  WaitUntil("it has expired", [&] { return Must(client().ListJobs()).jobs().empty(); });
  Must(client().SubmitJob(submit));
}

TEST_F(Jobs, OneWaitsForItsModelToComeBack) {
  Serve(Babbler());
  Hold();
  const std::string id = Submit(Ask("hi"));
  AwaitParts(id);
  Serve(Babbler(), "", "name = 'another'");
  WaitUntil("it says why", [&] { return Job(id).job().error().reason() == "MODEL_NOT_FOUND"; });
  Release();
  Serve(Babbler());
  EXPECT_EQ(AwaitEnd(id).reply().content(), Stream(client(), Ask("hi")).text);
}

TEST_F(Jobs, ADiskThatTakesNoMoreRefusesNewOnesAndHarmsNoOther) {
  Serve(Babbler());
  Hold();
  const std::string id = Submit(Ask("hi"));
  AwaitParts(id);
  const auto limit_files = [&](rlim_t bytes) {
    const rlimit limit{bytes, RLIM_INFINITY};
    ASSERT_EQ(prlimit(running->program().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  };
  limit_files(0);
  Release();
  v1::SubmitJobRequest submit;
  *submit.mutable_chat() = Whole(Ask("hi"));
  EXPECT_EQ(ReasonName(client().SubmitJob(submit)), "JOURNAL_UNAVAILABLE");
  const std::string expected = Must(client().Chat(submit.chat())).content();
  WaitUntil("it is reported",
            [&] { return absl::StrContains(Http().Get("/admin/events").body, "JOURNAL_FAILED"); });
  EXPECT_EQ(Job(id).job().state(), v1::JOB_STATE_IN_PROGRESS);
  limit_files(RLIM_INFINITY);
  EXPECT_EQ(AwaitEnd(id).reply().content(), expected);
  EXPECT_EQ(Must(client().ListJobs()).jobs_size(), 1);
}

TEST_F(Jobs, OneThatKeepsCrashingTheDaemonFailsAndItsBatchMateDoesNot) {
  launch.wrapper = {"sh", "-c", R"(ulimit -c 0; exec "$@")", "sh"};
  Serve(Babbler(), "[supervision]\nhealthy_after = '100ms'");
  Hold();
  const std::string mate = Submit(Ask("innocent", 20, 2));
  const std::string culprit = Submit(Ask("deadly"));
  // The daemon crashes whenever a worker has the culprit. The other job can finish only alone.
  for (int crashes = 0;; ++crashes) {
    ASSERT_LT(crashes, 20);
    const auto runs = [&] { return absl::StrContains(ReadFile(dir / "started"), "deadly"); };
    WaitUntil("the culprit runs or has failed",
              [&] { return runs() || Job(culprit).job().has_end_time(); });
    if (!runs()) break;
    End(SIGABRT);
    std::filesystem::remove(dir / "started");
    if (crashes == 1) dir.Write("hold", "deadly");
    Start();
  }
  EXPECT_EQ(Job(culprit).job().error().reason(), "POISON_REQUEST");
  EXPECT_EQ(AwaitEnd(mate).reply().content(), Stream(client(), Ask("innocent", 20, 2)).text);
}

TEST_F(Jobs, ACrashLoopWithAnotherCauseFailsNone) {
  launch.wrapper = {"sh", "-c", R"(ulimit -c 0; exec "$@")", "sh"};
  Serve(Babbler());
  Hold();
  const std::string id = Submit(Ask("hi"));
  AwaitParts(id);
  for (int crashes = 0; crashes < 8; ++crashes) {
    Restart(SIGABRT);
    EXPECT_EQ(Job(id).job().state(), v1::JOB_STATE_IN_PROGRESS);
  }
  Release();
  Serve(Babbler(), "[supervision]\nhealthy_after = '100ms'");
  EXPECT_EQ(AwaitEnd(id).job().state(), v1::JOB_STATE_COMPLETED);
}

TEST_F(Jobs, AnUrgentOneDoesNotWaitForThoseThatRun) {
  Serve(Babbler(), "[background]\nconcurrency = 1", "slots = 1");
  Submit(Ask("SLOW", 3000));
  const std::string next = Submit(Ask("hi"));
  v1::StreamChatRequest urgent = Ask("hi");
  urgent.set_priority(-1);
  EXPECT_EQ(AwaitEnd(Submit(urgent)).job().state(), v1::JOB_STATE_COMPLETED);
  EXPECT_EQ(Job(next).job().state(), v1::JOB_STATE_QUEUED);
}

TEST_F(Jobs, OneThatTimedOutInTheQueueTakesAFreeSlotWhileAnotherStillRuns) {
  Serve(Babbler(), "[limits]\nqueue_timeout = '200ms'", "slots = 2");
  const std::string running_on = Submit(Ask("SLOW", 3000));
  const std::string cancelled = Submit(Ask("SLOW", 3000));
  AwaitParts(running_on);
  AwaitParts(cancelled);
  const std::string id = Submit(Ask("hi"));
  WaitUntil("it has timed out", [&] { return Job(id).job().error().reason() == "QUEUE_TIMEOUT"; });
  Must(client().CancelJob(Naming<v1::CancelJobRequest>(cancelled)));
  EXPECT_EQ(AwaitEnd(id).job().state(), v1::JOB_STATE_COMPLETED);
  EXPECT_EQ(Job(running_on).job().state(), v1::JOB_STATE_IN_PROGRESS);
}

TEST_F(Jobs, ThoseOfARevokedKeyStopAndFailAtTheirExpiry) {
  const std::string both = "admin first-0123456789abcdef\ninference second-0123456789abcdef\n";
  dir.Write("keys", both);
  setenv("DROVER_API_KEY", "first-0123456789abcdef", 1);
  Serve(Babbler(), "keys_file = 'keys'\n[background]\nexpiry = '1s'");
  unsetenv("DROVER_API_KEY");
  const Client second(running->address(), {.api_key = "second-0123456789abcdef"});
  v1::SubmitJobRequest submit;
  *submit.mutable_chat() = Whole(Ask("SLOW", 3000));
  const std::string id = Must(second.SubmitJob(submit)).job().id();
  v1::Job last;
  Must(second.WatchJob(Naming<v1::WatchJobRequest>(id),
                       [&](const v1::WatchJobResponse& response) {
                         if (response.sequence() == 0) {
                           dir.Write("keys", both.substr(0, both.find('\n')));
                           Must(client().Reload());
                         }
                         last = response.job();
                         return true;
                       },
                       {.timeout = absl::Minutes(1)}));
  EXPECT_EQ(last.error().reason(), "INVALID_API_KEY");
  EXPECT_EQ(running->Worker().running_requests(), 0);
}

TEST_F(Jobs, TheNextDaemonWithTheSameStoreTakesTheJournalOver) {
  Serve(Babbler());
  Hold();
  const std::string id = Submit(Ask("hi"));
  AwaitParts(id);
  auto second = std::make_unique<Daemon>(dir, config);
  EXPECT_THAT(ErrorOf(second->client().ListJobs()), HasSubstr("another daemon"));
  const std::string expected = Stream(second->client(), Ask("hi")).text;
  End(SIGKILL);
  running = std::move(second);
  WaitUntil("it has the journal", [&] { return client().ListJobs().ok(); });
  EXPECT_EQ(AwaitEnd(id).reply().content(), expected);
}

class DamagedJournal : public Durable {
 protected:
  void RestartWithDamageTo(std::string_view text) {
    End(SIGTERM);
    std::string bytes = ReadFile(Private("journal") / "journal.db");
    for (size_t at = 0; (at = bytes.find(text, at)) != std::string::npos;) bytes[at] = '?';
    std::ofstream(Private("journal") / "journal.db") << bytes;
    Start();
  }
};

TEST_F(DamagedJournal, ACorruptDatabaseIsSetAsideAndReportedAndServingGoesOn) {
  Serve(Babbler());
  for (const std::string_view place : {"SQLite format", "strikes INTEGER"}) {
    Submit(Ask("hi"));
    RestartWithDamageTo(place);
    EXPECT_THAT(Must(client().ListJobs()).jobs(), testing::IsEmpty());
    EXPECT_THAT(Http().Get("/admin/events").body, HasSubstr("journal is corrupt"));
    EXPECT_EQ(AwaitEnd(Submit(Ask("hi"))).reply().content(), Stream(client(), Ask("hi")).text);
  }
  EXPECT_EQ(
      std::ranges::count_if(std::filesystem::directory_iterator(Private("journal")),
                            [](const auto& entry) { return exists(entry.path() / "journal.db"); }),
      2);
}

TEST_F(DamagedJournal, ADamagedRecordCostsOnlyItsOwnJob) {
  Serve(Babbler());
  Hold();
  const std::vector<std::string> ids = {Submit(Ask("my own prompt")), Submit(Ask("a")),
                                        Submit(Ask("hi"))};
  for (const std::string& text :
       std::vector<std::string>{"my own prompt", ids[1], "started as pid"})
    RestartWithDamageTo(text);
  Release();
  EXPECT_EQ(AwaitEnd(ids[2]).reply().content(), Stream(client(), Ask("hi")).text);
  const v1::ListJobsResponse list = Must(client().ListJobs());
  ASSERT_EQ(list.jobs_size(), 2);
  EXPECT_THAT(list.jobs(1).error().message(), HasSubstr("damaged"));
  EXPECT_EQ(Job(ids[0]).job().state(), v1::JOB_STATE_FAILED);
  EXPECT_THAT(Http().Get("/admin/events").body,
              HasSubstr("request or reply in the journal is damaged"));
}

}  // namespace
}  // namespace drover::test
