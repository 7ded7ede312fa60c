// Checkpoints, between the real daemon and real workers.
#include <fstream>

#include "absl/strings/str_split.h"
#include "tests/e2e/durable/fixture.h"

namespace drover::test {
namespace {

class KvCache : public Durable {
 protected:
  static v1::StreamChatRequest Long(char filler = 'a') {
    v1::StreamChatRequest request = Ask(std::string(600, filler));
    request.mutable_sampling()->set_ignore_eos(true);
    return request;
  }

  int CachedFor(const v1::StreamChatRequest& request) {
    const Streamed reply = Stream(client(), request);
    Must(reply.status);
    EXPECT_EQ(texts.emplace(request.messages(0).content(), reply.text).first->second, reply.text);
    return reply.finish.usage().cached_tokens();
  }

  // Sends a prompt without a chat template, and returns how many of its tokens were cached.
  int Prefill(const std::string& prompt) {
    v1::CompleteRequest request;
    request.set_prompt(prompt);
    request.mutable_sampling()->set_max_tokens(1);
    return Must(client().Complete(request)).finish().usage().cached_tokens();
  }

  // Kills the worker in mid-reply, and returns how many tokens its successor did not prefill.
  int RestoredAfterAKill(const std::function<void()>& before_kill) {
    Hold();
    auto reply = std::async(std::launch::async, [&] { return CachedFor(Long()); });
    AwaitHeld();
    before_kill();
    const int worker = running->Worker().pid();
    kill(worker, SIGSTOP);
    Release();
    kill(worker, SIGKILL);
    reply.get();
    const std::vector<std::string> lines =
        absl::StrSplit(ReadFile(dir / "cached"), '\n', absl::SkipEmpty());
    std::filesystem::remove(dir / "dies-restoring");
    CachedFor(Long());
    return std::stoi(lines.back());
  }

  std::vector<std::filesystem::path> Files() const {
    std::vector<std::filesystem::path> files;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(Private("prefixes"), error)) {
      if (entry.path().extension() == ".kv") files.push_back(entry);
    }
    return files;
  }

  // Sets every file's time of last use to an hour ago, and returns that time.
  std::filesystem::file_time_type BackdateFiles() const {
    const auto earlier = std::filesystem::file_time_type::clock::now() - std::chrono::hours(1);
    for (const std::filesystem::path& file : Files()) last_write_time(file, earlier);
    return earlier;
  }

  std::map<std::string, std::string> texts;
};

TEST_F(KvCache, AKillCostsNoSecondPrefill) {
  Serve(TestModel());
  EXPECT_GT(RestoredAfterAKill([] {}), 600);
  EXPECT_THAT(Http().Get("/metrics").body, testing::ContainsRegex("drover_checkpoint_bytes [1-9]"));
}

TEST_F(KvCache, AWorkerThatDiesAgainAfterARestoreRecomputes) {
  Serve(TestModel());
  EXPECT_EQ(RestoredAfterAKill([&] { dir.Write("dies-restoring", ""); }), 0);
  EXPECT_EQ(running->Crashes().size(), 2);
}

TEST_F(KvCache, AModelThatWasUnloadedComesBackWithItsConversations) {
  Serve(TestModel());
  CachedFor(Long());
  Must(client().UnloadModel({}));
  WaitUntil("it is unloaded", [&] {
    return Must(client().ListModels()).models(0).state() == v1::MODEL_STATE_UNLOADED;
  });
  EXPECT_GT(CachedFor(Long()), 600);
}

TEST_F(KvCache, ByDefaultNoPromptIsWrittenToDisk) {
  Serve(TestModel());
  CachedFor(Long());
  Restart(SIGTERM);
  EXPECT_EQ(CachedFor(Long()), 0);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(dir / "store")) {
    if (!entry.is_regular_file()) continue;
    EXPECT_THAT(ReadFile(entry), testing::Not(HasSubstr(std::string(50, 'a'))));
  }
  EXPECT_FALSE(std::filesystem::exists(Private("prefixes")));
}

TEST_F(KvCache, ADiskCacheOutlivesTheDaemonButNotDamageOrBeingTurnedOff) {
  Serve(TestModel(), "disk_cache = '10MB'");
  v1::StreamChatRequest uncached = Long('b');
  uncached.mutable_cache()->set_off(true);
  CachedFor(uncached);
  CachedFor(Long());
  WaitUntil("it is on disk", [&] { return !Files().empty(); });
  Restart(SIGKILL);
  ASSERT_EQ(Files().size(), 1);
  v1::StreamChatRequest salted = Long();
  salted.mutable_cache()->set_salt("another user");
  EXPECT_GT(CachedFor(Long()), 600);
  EXPECT_EQ(CachedFor(salted), 0);
  WaitUntil("both are on disk", [&] { return Files().size() == 2; });

  End(SIGKILL);
  for (const std::filesystem::path& file : Files())
    std::fstream(file, std::ios::in | std::ios::out).seekp(50'000) << "damage";
  Start();
  EXPECT_EQ(CachedFor(Long()), 0);
  WaitUntil("it is reported",
            [&] { return absl::StrContains(running->program().err(), "could not be restored"); });

  Serve(TestModel());
  WaitUntil("it is deleted", [&] { return !std::filesystem::exists(Private("prefixes")); });
}

TEST_F(KvCache, AShortPromptIsWrittenThoughAFileTooLongToRestoreHasIt) {
  Serve(TestModel(), "disk_cache = '10MB'", "context = 4096");
  CachedFor(Ask(std::string(3000, 'a')));
  WaitUntil("it is on disk", [&] { return Files().size() == 1; });
  Restart(SIGKILL);
  const v1::StreamChatRequest brief = Ask(std::string(300, 'a'));
  EXPECT_EQ(CachedFor(brief), 0);
  WaitUntil("both are on disk", [&] { return Files().size() == 2; });
  Restart(SIGKILL);
  EXPECT_GT(CachedFor(brief), 300);
}

TEST_F(KvCache, AGrowingConversationKeepsItsFirstFileAndItsLast) {
  Serve(TestModel(), "disk_cache = '20MB'");
  const auto ask = [&](size_t length) { return Prefill(std::string(length, 'a')); };
  for (const size_t length : {300, 1500, 3000}) {
    const std::vector<std::filesystem::path> before = Files();
    ask(length);
    WaitUntil("it is on disk", [&] { return Files() != before && Files().size() <= 2; });
  }
  const auto earlier = BackdateFiles();
  ask(3000);
  WaitUntil("both count as used", [&] {
    return std::ranges::all_of(Files(),
                               [&](const auto& file) { return last_write_time(file) > earlier; });
  });
  Restart(SIGKILL);
  EXPECT_GE(ask(300), 299);
  EXPECT_GE(ask(3000), 2999);
}

TEST_F(KvCache, ARequestThatSharesOnlyTheStartOfAConversationUsesOneOfItsFiles) {
  Serve(TestModel(), "disk_cache = '20MB'");
  for (size_t count = 1; const size_t length : {500, 2000}) {
    Prefill(std::string(length, 'a'));
    WaitUntil("it is on disk", [&] { return Files().size() == count; });
    ++count;
  }
  const auto earlier = BackdateFiles();
  const auto used = [&] {
    return std::ranges::count_if(Files(),
                                 [&](const auto& file) { return last_write_time(file) > earlier; });
  };
  Prefill(std::string(300, 'a') + "b");
  WaitUntil("a file is used", [&] { return used() > 0; });
  End(SIGTERM);
  EXPECT_EQ(used(), 1);
}

TEST_F(KvCache, ALoweredDiskQuotaKeepsTheFileThatWasUsedLast) {
  Serve(TestModel(), "disk_cache = '10MB'");
  for (size_t count = 1; const char filler : {'a', 'b', 'c'}) {
    CachedFor(Long(filler));
    WaitUntil("it is on disk", [&] { return Files().size() == count; });
    ++count;
  }
  const auto earlier = BackdateFiles();
  CachedFor(Long('a'));
  WaitUntil("it is marked", [&] {
    return std::ranges::any_of(Files(),
                               [&](const auto& file) { return last_write_time(file) > earlier; });
  });
  Serve(TestModel(), "disk_cache = '500kB'");
  WaitUntil("one is left", [&] { return Files().size() == 1; });
  EXPECT_GT(CachedFor(Long('a')), 600);
}

}  // namespace
}  // namespace drover::test
