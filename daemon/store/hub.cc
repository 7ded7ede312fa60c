#include "daemon/store/hub.h"

#include <fcntl.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/download/files.h"
#include "lib/download/http.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/process/fd.h"

namespace drover {
namespace {

constexpr int kMaxPages = 100;
constexpr size_t kMaxPageBytes = size_t{16} << 20;
constexpr int kMaxAttempts = 20;

absl::Status CheckResponse(int status, const std::string& url) {
  if (status / 100 == 2) return absl::OkStatus();
  if (status == 404) {
    return Failure(Reason::kModelNotFound, "the hub has no such repository (HTTP 404 for ", url,
                   ")");
  }
  if (status == 401 || status == 403) {
    return Failure(Reason::kDownloadDenied,
                   "the repository does not exist, or is private or gated (HTTP ", status, " for ",
                   url, "); check its name, or give the daemon a token in HF_TOKEN");
  }
  return Failure(Reason::kDownloadFailed, "the hub answered HTTP ", status, " for ", url);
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
      if (entry.contains("lfs") && entry["lfs"].is_object()) file.sha256 = entry["lfs"].at("oid");
      // A gated repository shows asterisks in place of checksums.
      if (absl::StartsWith(file.sha256, "*")) file.sha256.clear();
    }
  } catch (const nlohmann::json::exception&) {
    return Failure(Reason::kDownloadFailed,
                   "the hub's answer is not a list of files; is a proxy in the way?");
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
  ASSIGN_OR_RETURN(const HttpResult result, Perform(get));
  RETURN_IF_ERROR(CheckResponse(result.status, get.url));
  if (have == file.size) return absl::OkStatus();
  return Failure(Reason::kDownloadFailed, get.url, " ended after ", have, " of ", file.size,
                 " bytes");
}

}  // namespace

Hub Hub::FromEnvironment() {
  const char* endpoint = std::getenv("HF_ENDPOINT");
  const char* token = std::getenv("HF_TOKEN");
  return {std::string(absl::StripSuffix(
              endpoint != nullptr && *endpoint != 0 ? endpoint : "https://huggingface.co", "/")),
          std::string(absl::StripAsciiWhitespace(token != nullptr ? token : ""))};
}

absl::StatusOr<std::vector<HubFile>> Hub::List(const std::string& repo,
                                               const FetchControl& control) const {
  std::vector<HubFile> files;
  std::string query = "?recursive=true";
  for (int page = 0; page < kMaxPages; ++page) {
    std::string body;
    const HttpFetch get{.url = absl::StrCat(endpoint, "/api/models/", repo, "/tree/main", query),
                        .token = token,
                        .on_body =
                            [&](int, std::string_view bytes) {
                              body += bytes;
                              return body.size() <= kMaxPageBytes
                                         ? absl::OkStatus()
                                         : Failure(Reason::kDownloadFailed,
                                                   "the list of files is over 16 MiB");
                            },
                        .on_tick = [&] { return control.Check(); }};
    ASSIGN_OR_RETURN(const HttpResult result, Perform(get));
    RETURN_IF_ERROR(CheckResponse(result.status, get.url));
    RETURN_IF_ERROR(ReadPage(body, files));
    query = NextQuery(result.link);
    if (query.empty()) return files;
  }
  return Failure(Reason::kDownloadFailed, "the list of files has more than ", kMaxPages, " pages");
}

absl::Status Hub::Download(const std::string& repo, const HubFile& file,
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

  const HttpFetch get{
      .url = absl::StrCat(endpoint, "/", repo, "/resolve/main/", EscapePath(file.path)),
      .token = token,
      .on_tick = [&] { return control.Check(); }};
  for (int attempt = 1; have < file.size; ++attempt) {
    const uint64_t before = have;
    const absl::Status status = FetchRest(get, file, path, fd.get(), have, control);
    const bool worth_retrying =
        Is(status, Reason::kDownloadFailed) && have > before && attempt < kMaxAttempts;
    if (!worth_retrying) RETURN_IF_ERROR(status);
  }
  if (file.sha256.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string sum, Sha256OfFile(path, control));
  if (sum == file.sha256) return absl::OkStatus();
  unlink(path.c_str());
  return Failure(Reason::kDownloadFailed, get.url,
                 " does not match its checksum, and was discarded; try again");
}

}  // namespace drover
