#include "daemon/store/hub.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "daemon/store/retry.h"
#include "lib/download/files.h"
#include "lib/download/http.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/process/fd.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr int kMaxPages = 100;
constexpr size_t kMaxPageBytes = size_t{16} << 20;

// A failure that is worth retrying has a RetryAfterOf().
absl::Status CheckResponse(const HttpResult& response, const std::string& url) {
  const int status = response.status;
  if (status / 100 == 2) return absl::OkStatus();
  if (status == 404) {
    return Failure(Reason::kModelNotFound,
                   "the hub has no such repository or revision (HTTP 404 for ", url, ")");
  }
  if (status == 401 || status == 403) {
    return Failure(Reason::kDownloadDenied,
                   "the repository does not exist, or is private or gated (HTTP ", status, " for ",
                   url, "); check its name, or give the daemon a token in HF_TOKEN");
  }
  const absl::Status failure =
      Failure(Reason::kDownloadFailed, "the hub answered HTTP ", status, " for ", url,
              status == 429 ? "; a token in HF_TOKEN raises its rate limit" : "");
  const std::optional<absl::Duration> wait = RequestedWait(response);
  return wait ? WithRetryAfter(failure, *wait) : failure;
}

// `reached` says whether the hub has answered before.
absl::StatusOr<HttpResult> Get(HttpFetch get, bool reached, const FetchControl& control) {
  get.sent = &reached;
  absl::Status refusal;  // Our own, which a retry would only repeat.
  get.on_body = [&, on_body = get.on_body](int status, std::string_view bytes) {
    return refusal = on_body(status, bytes);
  };
  get.on_tick = [&] { return control.Check(); };
  absl::StatusOr<HttpResult> result = Perform(get);
  if (reached && refusal.ok() && Is(result.status(), Reason::kDownloadFailed))
    return WithRetryAfter(result.status(), absl::ZeroDuration());
  if (result.ok()) RETURN_IF_ERROR(CheckResponse(*result, get.url));
  return result;
}

// Repeats `attempt` while its failure is worth retrying. One that sets its argument has made
// progress, so the failures before it no longer count.
absl::Status WithRetries(absl::Duration first_backoff, const FetchControl& control,
                         const std::function<absl::Status(bool&)>& attempt) {
  std::random_device random;
  for (int failures = 1;; ++failures) {
    bool progressed = false;
    absl::Status status = attempt(progressed);
    const std::optional<absl::Duration> requested = RetryAfterOf(status);
    if (!requested) return status;
    if (progressed) {
      failures = 0;
      continue;
    }
    const std::optional<absl::Duration> delay =
        RetryDelay(failures, *requested, first_backoff, std::uniform_real_distribution()(random));
    if (!delay) return status;
    control.progress(
        absl::StrCat("Trying again in ", HumanDuration(*delay), ": ", Printable(status.message())),
        0, 0);
    constexpr absl::Duration kTick = absl::Milliseconds(20);
    for (absl::Duration left = *delay; left > absl::ZeroDuration(); left -= kTick) {
      RETURN_IF_ERROR(control.Check());
      absl::SleepFor(std::min(left, kTick));
    }
  }
}

struct Page {
  std::string body;
  std::string link;
};

absl::StatusOr<Page> GetPage(const Hub& hub, const std::string& path, bool reached,
                             const FetchControl& control) {
  Page page;
  const HttpFetch get{.url = absl::StrCat(hub.endpoint, "/api/models/", path),
                      .token = hub.token,
                      .on_body = [&](int /*status*/, std::string_view bytes) {
                        page.body += bytes;
                        return page.body.size() <= kMaxPageBytes
                                   ? absl::OkStatus()
                                   : Failure(Reason::kDownloadFailed,
                                             "the list of files is over 16 MiB");
                      }};
  RETURN_IF_ERROR(WithRetries(hub.first_backoff, control, [&](bool& /*progressed*/) {
    page.body.clear();
    const absl::StatusOr<HttpResult> result = Get(get, std::exchange(reached, true), control);
    if (result.ok()) page.link = result->link;
    return result.status();
  }));
  return page;
}

absl::Status NotFromTheHub() {
  return Failure(Reason::kDownloadFailed,
                 "the hub's answer does not describe a repository; is a proxy in the way?");
}

absl::Status ReadCommit(const std::string& body, HubSnapshot& snapshot) {
  try {
    const nlohmann::json info = nlohmann::json::parse(body);
    snapshot.commit = info.at("sha");
    if (absl::Time time; info.contains("lastModified") && info["lastModified"].is_string() &&
                         absl::ParseTime(absl::RFC3339_full,
                                         info["lastModified"].get<std::string>(), &time, nullptr))
      snapshot.modified = time;
  } catch (const nlohmann::json::exception&) {
    return NotFromTheHub();
  }
  return !snapshot.commit.empty() && std::ranges::all_of(snapshot.commit, absl::ascii_isxdigit)
             ? absl::OkStatus()
             : NotFromTheHub();
}

// Returns the query string of the next page's URL. The rest of the URL is ignored, so that a Link
// header cannot send the token to another host.
std::string NextQuery(std::string_view header) {
  for (const std::string_view link : absl::StrSplit(header, '<')) {
    const size_t query = link.find('?');
    const size_t end = link.find('>');
    if (query < end && absl::StrContains(link, "rel=\"next\""))
      return std::string(link.substr(query, end - query));
  }
  return "";
}

absl::Status ReadPage(const std::string& body, std::vector<HubFile>& files) {
  try {
    for (const nlohmann::json& entry : nlohmann::json::parse(body)) {
      if (entry.at("type") != "file") continue;
      HubFile& file = files.emplace_back(HubFile{entry.at("path"), entry.at("size")});
      file.id = entry.value("oid", "");
      if (entry.contains("lfs") && entry["lfs"].is_object()) file.sha256 = entry["lfs"].at("oid");
      // A gated repository shows asterisks in place of checksums.
      if (absl::StartsWith(file.sha256, "*")) file.sha256.clear();
    }
  } catch (const nlohmann::json::exception&) {
    return NotFromTheHub();
  }
  return absl::OkStatus();
}

// Downloads the file from byte offset `have` onwards into `fd`, and advances `have`.
absl::Status FetchRest(HttpFetch get, const HubFile& file, const std::filesystem::path& path,
                       int fd, uint64_t& have, const FetchControl& control) {
  const std::string step = "Downloading " + path.filename().string();
  bool first = true;
  get.from = have;
  get.on_body = [&](int status, std::string_view bytes) {
    if (std::exchange(first, false) && status != 206) have = 0;  // The server ignored the range.
    if (have + bytes.size() > file.size) {
      return Failure(Reason::kDownloadFailed, get.url, " is longer than the hub's list says");
    }
    while (!bytes.empty()) {
      const ssize_t written = pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(have));
      if (written < 0) return DiskError("write", path, errno);
      have += written;
      bytes.remove_prefix(written);
    }
    control.progress(step, have, file.size);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(Get(get, /*reached=*/true, control).status());
  if (have == file.size) return absl::OkStatus();
  return WithRetryAfter(
      Failure(Reason::kDownloadFailed, get.url, " ended after ", have, " of ", file.size, " bytes"),
      absl::ZeroDuration());
}

}  // namespace

Hub Hub::FromEnvironment() {
  const char* endpoint = std::getenv("HF_ENDPOINT");
  const char* token = std::getenv("HF_TOKEN");
  return {std::string(absl::StripSuffix(
              endpoint != nullptr && *endpoint != 0 ? endpoint : "https://huggingface.co", "/")),
          std::string(absl::StripAsciiWhitespace(token != nullptr ? token : ""))};
}

absl::StatusOr<HubSnapshot> Hub::List(const std::string& repo, const std::string& revision,
                                      const FetchControl& control) const {
  HubSnapshot snapshot{.repo = repo};
  const std::string name =
      revision.empty() ? "main" : absl::StrReplaceAll(revision, {{"/", "%2F"}});
  ASSIGN_OR_RETURN(const Page info, GetPage(*this, absl::StrCat(repo, "/revision/", name),
                                            /*reached=*/false, control));
  RETURN_IF_ERROR(ReadCommit(info.body, snapshot));
  std::string query = "?recursive=true";
  for (int count = 0; count < kMaxPages; ++count) {
    ASSIGN_OR_RETURN(const Page page,
                     GetPage(*this, absl::StrCat(repo, "/tree/", snapshot.commit, query),
                             /*reached=*/true, control));
    RETURN_IF_ERROR(ReadPage(page.body, snapshot.files));
    query = NextQuery(page.link);
    if (query.empty()) return snapshot;
  }
  return Failure(Reason::kDownloadFailed, "the list of files has more than ", kMaxPages, " pages");
}

absl::Status Hub::Download(const HubSnapshot& snapshot, const HubFile& file,
                           const std::filesystem::path& folder, const FetchControl& control) const {
  const std::filesystem::path path = folder / std::filesystem::path(file.path).filename();
  const Fd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  if (!fd.valid()) return DiskError("write", path, errno);
  // Resume only if there is a checksum. Otherwise a partial file from another version of the
  // repository would go unnoticed.
  uint64_t have = lseek(fd.get(), 0, SEEK_END);
  if (file.sha256.empty() || have > file.size) {
    have = 0;
    if (ftruncate(fd.get(), 0) != 0) return DiskError("write", path, errno);
  }

  const HttpFetch get{.url = absl::StrCat(endpoint, "/", snapshot.repo, "/resolve/",
                                          snapshot.commit, "/", EscapePath(file.path)),
                      .token = token};
  uint64_t furthest = have;
  RETURN_IF_ERROR(WithRetries(first_backoff, control, [&](bool& progressed) {
    if (have == file.size) return absl::OkStatus();
    absl::Status status = FetchRest(get, file, path, fd.get(), have, control);
    progressed = have > furthest;
    furthest = std::max(furthest, have);
    return status;
  }));
  if (file.sha256.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string sum, Sha256OfFile(path, control));
  if (sum == file.sha256) return absl::OkStatus();
  unlink(path.c_str());
  return Failure(Reason::kDownloadFailed, get.url,
                 " does not match its checksum, and was discarded; try again");
}

}  // namespace drover
