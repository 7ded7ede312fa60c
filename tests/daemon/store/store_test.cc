#include "daemon/store/store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <set>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "daemon/store/lease.h"
#include "lib/download/digest.h"
#include "lib/download/files.h"
#include "lib/errors/failure.h"
#include "tests/support/daemon.h"
#include "tests/support/expect.h"
#include "tests/support/fake_hub.h"
#include "tests/support/models.h"

namespace drover::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class StoreTest : public testing::Test {
 protected:
  absl::StatusOr<bool> Update(const std::string& source, const Hub& hub) {
    const auto updated = Store(dir / "store", kWorker, hub)
                             .Update(Must(ParseReference(source)), {},
                                     [](const std::filesystem::path&, const StoredModel&) {
                                       return absl::OkStatus();
                                     });
    if (!updated.ok()) return updated.status();
    return updated->has_value();
  }

  absl::StatusOr<std::filesystem::path> Resolve(const std::string& source, Hub hub,
                                                const FetchControl& control = {}) {
    hub.first_backoff = absl::Milliseconds(1);
    const absl::StatusOr<StoredModel> model =
        Store(dir / "store", kWorker, hub).Resolve(Must(ParseReference(source)), control);
    if (!model.ok()) return model.status();
    return model->path;
  }

  TempDir dir;
  std::string gguf = ReadFile(Babbler().Write(dir / "m.gguf"));
  std::map<std::string, std::string> repository = {
      {"README.md", "x"}, {"a.json", "{}"}, {"tiny-Q4_K_M.gguf", gguf}, {"tiny-Q8_0.gguf", gguf}};
  Hub offline{"none://"};
};

TEST_F(StoreTest, DownloadsOnceAndThenNeedsNoNetwork) {
  FakeHub hub(repository);
  const std::filesystem::path file = Must(Resolve("hf:acme/tiny", {hub.endpoint()}));
  EXPECT_EQ(file, dir / "store/hf/acme/tiny/Q4_K_M/tiny-Q4_K_M.gguf");
  EXPECT_TRUE(ReadFile(file) == gguf);
  EXPECT_EQ(Must(Resolve("hf:acme/tiny", offline)), file);
  EXPECT_EQ(Must(Resolve("hf:acme/tiny:q4_k_m", offline)), file);
  EXPECT_THAT(hub.downloads(), ElementsAre("tiny-Q4_K_M.gguf@0"));
}

TEST_F(StoreTest, TwoFetchesOfOneModelDownloadItOnce) {
  FakeHub hub(repository);
  {
    const std::jthread other([&] { EXPECT_TRUE(Resolve("hf:acme/tiny", {hub.endpoint()}).ok()); });
    EXPECT_TRUE(Resolve("hf:acme/tiny", {hub.endpoint()}).ok());
  }
  EXPECT_EQ(hub.downloads().size(), 1);
}

TEST_F(StoreTest, GoesOnWhereAConnectionBroke) {
  FakeHub hub(repository, {.cut_after = 100'000});
  EXPECT_TRUE(ReadFile(Must(Resolve("hf:acme/tiny", {hub.endpoint()}))) == gguf);
  EXPECT_EQ(hub.downloads().at(1), "tiny-Q4_K_M.gguf@100000");
}

TEST_F(StoreTest, AHalfDownloadIsNoModelAndAServerWithoutRangesFinishesIt) {
  FakeHub cutting(repository, {.cut_after = 100'000, .ignore_ranges = true});
  EXPECT_TRUE(Is(Resolve("hf:acme/tiny", {cutting.endpoint()}).status(), Reason::kDownloadFailed));
  EXPECT_TRUE(Is(Resolve("hf:acme/tiny:Q4_K_M", offline).status(), Reason::kDownloadFailed));
  FakeHub plain(repository, {.ignore_ranges = true});
  EXPECT_TRUE(ReadFile(Must(Resolve("hf:acme/tiny", {plain.endpoint()}))) == gguf);
}

TEST_F(StoreTest, RetriesRateLimitsServerErrorsAndBrokenConnections) {
  FakeHub hub(repository);
  for (const char* part : {"/revision/", "/tree/", "/cdn/"})
    hub.Fail(part, {"", "429 X\r\n", "503 X\r\n"});
  EXPECT_TRUE(ReadFile(Must(Resolve("hf:acme/tiny", {hub.endpoint()}))) == gguf);
  hub.Fail("/cdn/", std::vector<std::string>(6, "502 X\r\n"));
  EXPECT_THAT(ErrorOf(Resolve("hf:acme/tiny:Q8_0", {hub.endpoint()})), HasSubstr("HTTP 502"));
}

TEST_F(StoreTest, SaysHowLongItWaitsAndCanBeCancelledMeanwhile) {
  for (const char* header : {"Retry-After: 120\r\n", "RateLimit: \"api\";r=0;t=120\r\n"}) {
    FakeHub hub(repository);
    hub.Fail("/revision/", {absl::StrCat("429 X\r\n", header)});
    std::string step;
    const FetchControl control{[&](std::string_view now, uint64_t, uint64_t) { step = now; },
                               [&] { return !step.empty(); }};
    EXPECT_TRUE(
        Is(Resolve("hf:acme/tiny", {hub.endpoint()}, control).status(), Reason::kCancelled));
    EXPECT_THAT(step, HasSubstr("Trying again in 2m"));
    EXPECT_FALSE(std::filesystem::exists(dir / "store/hf/acme"));
  }
}

TEST_F(StoreTest, TakesAllFilesFromOneCommitAndKeepsRevisionsApart) {
  FakeHub hub(repository);
  const std::string newer = ReadFile(Says({"new"}).Write(dir / "new.gguf"));
  hub.Commit({{"tiny-Q4_K_M.gguf", newer}, {"tiny-Q8_0.gguf", newer}}, /*after_lookup=*/true);
  EXPECT_TRUE(ReadFile(Must(Resolve("hf:acme/tiny", {hub.endpoint()}))) == gguf);
  EXPECT_TRUE(ReadFile(Must(Resolve("hf:acme/tiny:Q8_0", {hub.endpoint()}))) == newer);
  EXPECT_TRUE(ReadFile(Must(Resolve("hf:acme/tiny@v1:Q8_0", {hub.endpoint()}))) == gguf);
  const std::filesystem::path tagged = Must(Resolve("hf:acme/tiny@v1", {hub.endpoint()}));
  EXPECT_EQ(Must(Resolve("hf:ACME/Tiny:Q4_K_M@v1", offline)), tagged);
  EXPECT_FALSE(Must(Update("hf:acme/tiny@v1", {hub.endpoint()})));
  EXPECT_THAT(ErrorOf(Resolve("hf:acme/tiny@v2", {hub.endpoint()})), HasSubstr("or revision"));
}

TEST_F(StoreTest, AHalfDownloadOfAnEarlierCommitIsNotMixedIn) {
  FakeHub cutting({{"a-Q8_0.gguf", gguf}}, {.cut_after = 1000, .ignore_ranges = true});
  EXPECT_FALSE(Resolve("hf:acme/tiny", {cutting.endpoint()}).ok());
  const FakeHub hub(FakeHub::Files{{"b-Q8_0.gguf", gguf}});
  EXPECT_EQ(Must(Resolve("hf:acme/tiny", {hub.endpoint()})).filename(), "b-Q8_0.gguf");
}

TEST_F(StoreTest, UpdatesOnlyWhenTheModelsOwnFilesHaveChanged) {
  FakeHub hub(repository);
  const std::filesystem::path file = Must(Resolve("hf:acme/tiny", {hub.endpoint()}));
  repository["README.md"] = "y";
  hub.Commit(repository);
  EXPECT_FALSE(Must(Update("hf:acme/tiny", {hub.endpoint()})));
  std::filesystem::remove(file.parent_path() / ".origin");  // As release 0.1.0 left it.
  EXPECT_FALSE(Must(Update("hf:acme/tiny", {hub.endpoint()})));
  EXPECT_FALSE(Must(Update("hf:acme/tiny", offline)));
  EXPECT_EQ(hub.downloads().size(), 1);

  hub.Commit({{"tiny-Q4_K_M.gguf", "not a model"}});
  EXPECT_THAT(ErrorOf(Update("hf:acme/tiny", {hub.endpoint()})), HasSubstr("the stored one stays"));
  EXPECT_TRUE(ReadFile(file) == gguf);

  const std::string newer = ReadFile(Says({"new"}).Write(dir / "new.gguf"));
  hub.Commit({{"v2-Q4_K_M.gguf", newer}});
  EXPECT_TRUE(Must(Update("hf:acme/tiny", {hub.endpoint()})));
  EXPECT_EQ(Must(Resolve("hf:acme/tiny", offline)), file);
  EXPECT_TRUE(ReadFile(file) == newer);
}

TEST_F(StoreTest, ImportsAgainWhenAFileThatTheImportReadHasChanged) {
  FakeHub::Files files = TinyRepository();
  FakeHub hub(files);
  const std::filesystem::path file = Must(Resolve("hf:acme/tiny", {hub.endpoint()}));
  std::filesystem::remove(file.parent_path() / ".origin");
  EXPECT_FALSE(Must(Update("hf:acme/tiny", {hub.endpoint()})));
  files["chat_template.jinja"] = "a new template";
  hub.Commit(files);
  EXPECT_TRUE(Must(Update("hf:acme/tiny", {hub.endpoint()})));
  EXPECT_TRUE(absl::StrContains(ReadFile(file), "a new template"));
  EXPECT_FALSE(Must(Update("hf:acme/tiny", {hub.endpoint()})));
}

TEST_F(StoreTest, DiscardsADownloadWithTheWrongChecksum) {
  EXPECT_THAT(ErrorOf(Resolve("hf:acme/tiny", {FakeHub(repository, {.corrupt = true}).endpoint()})),
              HasSubstr("checksum"));
  EXPECT_TRUE(Resolve("hf:acme/tiny", {FakeHub(repository).endpoint()}).ok());
}

TEST_F(StoreTest, SaysWhyTheHubRefuses) {
  const FakeHub hub(repository, {.token = "secret"});
  EXPECT_THAT(ErrorOf(Resolve("hf:acme/tiny", {hub.endpoint()})), HasSubstr("HF_TOKEN"));
  EXPECT_TRUE(
      Is(Resolve("hf:acme/other", {hub.endpoint(), "secret"}).status(), Reason::kModelNotFound));
  EXPECT_TRUE(Resolve("hf:acme/tiny", {hub.endpoint(), "secret"}).ok());
}

TEST_F(StoreTest, ImportsSafetensorsAndKeepsOnlyTheGguf) {
  const FakeHub hub(TinyRepository());
  EXPECT_EQ(Must(Resolve("hf:acme/tiny", {hub.endpoint()})),
            dir / "store/hf/acme/tiny/Q8_0/tiny-Q8_0.gguf");
  EXPECT_FALSE(std::filesystem::exists(dir / "store/hf/acme/tiny/.source"));
}

TEST_F(StoreTest, RefusesAnotherArchitectureBeforeDownloadingItsWeights) {
  auto files = TinyRepository();
  absl::StrReplaceAll({{"Llama", "Gemma"}}, &files["config.json"]);
  FakeHub hub(files);
  EXPECT_THAT(ErrorOf(Resolve("hf:acme/tiny", {hub.endpoint()})),
              HasSubstr("\"GemmaForCausalLM\" cannot be imported. Use a GGUF"));
  EXPECT_THAT(hub.downloads(), testing::Not(testing::Contains("model.safetensors@0")));
}

TEST_F(StoreTest, ImportsALocalFolderAgainWhenItChanges) {
  for (const auto& [name, content] : TinyRepository()) dir.Write("mine/" + name, content);
  const std::filesystem::path first = Must(Resolve(dir / "mine/:f16", offline));
  EXPECT_EQ(first.filename(), "mine-F16.gguf");
  EXPECT_EQ(Must(Resolve(dir / "mine:F16", offline)), first);
  dir.Write("mine/chat_template.jinja", "new");
  EXPECT_NE(Must(Resolve(dir / "mine:F16", offline)), first);
}

TEST_F(StoreTest, KnowsAFolderByItsContentsAndKeepsAnImportOfTheFirstRelease) {
  namespace fs = std::filesystem;
  std::set<std::string> lines;
  for (const auto& [name, content] : TinyRepository()) {
    const fs::path file = dir.Write("mine/" + name, content);
    lines.insert(absl::StrCat(file.string(), " ", content.size(), " ",
                              fs::last_write_time(file).time_since_epoch().count(), "\n"));
  }
  const fs::path old_home =
      dir / ("store/local/mine-" + Sha256(absl::StrJoin(lines, "")).substr(0, 12));
  fs::create_directories(old_home / "Q8_0");
  Says({"old"}).Write(old_home / "Q8_0/old.gguf");
  const fs::path migrated = Must(Resolve(dir / "mine:Q8_0", {}));
  EXPECT_EQ(migrated.filename(), "old.gguf");

  const fs::path weights = dir / "mine/model.safetensors";
  const fs::file_time_type time = fs::last_write_time(weights);
  std::string bytes = ReadFile(weights);
  dir.Write("mine/model.safetensors", bytes);
  EXPECT_EQ(Must(Resolve(dir / "mine:Q8_0", {})), migrated);
  bytes[bytes.size() - 4] ^= 1;
  fs::last_write_time(dir.Write("mine/model.safetensors", bytes), time);
  EXPECT_EQ(Must(Resolve(dir / "mine:Q8_0", {})).filename(), "mine-Q8_0.gguf");

  // Deleting the old import leaves a link to nowhere.
  fs::remove_all(old_home);
  bytes[bytes.size() - 4] ^= 1;
  dir.Write("mine/model.safetensors", bytes);
  EXPECT_EQ(Must(Resolve(dir / "mine:Q8_0", {})).filename(), "mine-Q8_0.gguf");
}

TEST(Digest, AFileIsReadAgainOnlyAfterItChanges) {
  const TempDir dir;
  const std::string path = dir.Write("file", "one");
  const Fd file(open(path.c_str(), O_RDONLY));
  const Fd unreadable(open(path.c_str(), O_WRONLY));
  const std::string first = Must(CachedDigest(path, file.get(), dir / "cache"));
  EXPECT_EQ(Must(CachedDigest(path, unreadable.get(), dir / "cache")), first);
  const auto time = std::filesystem::last_write_time(path);
  std::filesystem::last_write_time(dir.Write("file", "two"), time);
  EXPECT_NE(Must(CachedDigest(path, file.get(), dir / "cache")), first);
}

TEST(Lease, HoldsWhereverSymlinksLead) {
  namespace fs = std::filesystem;
  const TempDir dir;
  const fs::path store = dir / "hf";
  const fs::path outside = dir.Write("disk/Q8_0/m.gguf", "");
  const fs::path inside = dir.Write("hf/plain/m.gguf", "");
  fs::create_directory_symlink(outside.parent_path(), store / "linked");
  fs::create_directory(store / "holds-link");
  fs::create_symlink(outside, store / "holds-link/m.gguf");
  fs::create_symlink(inside, dir / "link.gguf");
  const auto is_locked = [](const fs::path& folder) {
    const Fd fd(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    return flock(fd.get(), LOCK_EX | LOCK_NB) != 0;
  };
  for (const auto& [file, folder] : {std::pair(store / "linked/m.gguf", store / "linked"),
                                     {store / "holds-link/m.gguf", store / "holds-link"},
                                     {dir / "link.gguf", store / "plain"}}) {
    auto lease = TakeLease(file, store);
    EXPECT_TRUE(is_locked(folder)) << file;
    lease.reset();
    const std::vector<Fd> excluded = Must(ExcludeLeases(std::vector{folder, folder / "."}));
    EXPECT_TRUE(is_locked(folder)) << file;
  }
  const auto elsewhere = TakeLease(outside, store);
  EXPECT_FALSE(is_locked(outside.parent_path()));
}

}  // namespace
}  // namespace drover::test
