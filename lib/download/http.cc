#include "lib/download/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

constexpr size_t kMaxErrorBody = 4096;
constexpr int kTickMilliseconds = 20;

struct Transfer {
  const HttpFetch& fetch;
  CURL* curl;
  absl::Status status;
  HttpResult result;

  int ResponseCode() const {
    long code = 0;  // NOLINT(google-runtime-int): libcurl's type.
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return static_cast<int>(code);
  }
};

size_t OnBody(char* bytes, size_t /*one*/, size_t size, void* user) {
  Transfer& transfer = *static_cast<Transfer*>(user);
  if (curl_off_t length = 0;
      transfer.fetch.body_size != nullptr &&
      curl_easy_getinfo(transfer.curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length) == CURLE_OK &&
      length > 0)
    *transfer.fetch.body_size = length;
  if (const int code = transfer.ResponseCode(); code / 100 == 2) {
    transfer.status = transfer.fetch.on_body(code, {bytes, size});
  } else {
    std::string& kept = transfer.result.error_body;
    kept.append(bytes, std::min(size, kMaxErrorBody - kept.size()));
  }
  return transfer.status.ok() ? size : 0;
}

std::string HeaderOf(CURL* curl, const char* name) {
  curl_header* header = nullptr;
  return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                 : "";
}

// This machine's CA bundle. A bundled libcurl would otherwise use the certificates of the
// distribution that built it.
const char* SystemCertificates() {
  if (const char* named = std::getenv("SSL_CERT_FILE"); named != nullptr && *named != 0)
    return named;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::error_code error; std::filesystem::exists(path, error)) return path;
  }
  return nullptr;
}

void SetRemoteOptions(CURL* curl) {
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 120L);
  if (const char* certificates = SystemCertificates())
    curl_easy_setopt(curl, CURLOPT_CAINFO, certificates);
}

void SetOptions(const HttpFetch& fetch, CURL* curl) {
  curl_easy_setopt(curl, CURLOPT_URL, fetch.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "drover/" DROVER_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  if (fetch.local) {
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
  } else {
    SetRemoteOptions(curl);
  }
  if (fetch.from > 0) curl_easy_setopt(curl, CURLOPT_RANGE, absl::StrCat(fetch.from, "-").c_str());
  if (!fetch.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, fetch.token.c_str());
  }
  if (!fetch.json_body.empty()) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, fetch.json_body.c_str());
}

}  // namespace

absl::StatusOr<HttpResult> Perform(const HttpFetch& fetch) {
  std::array<char, CURL_ERROR_SIZE> error{};
  CURLM* multi = curl_multi_init();
  CURL* curl = curl_easy_init();
  curl_slist* headers =
      fetch.json_body.empty()
          ? nullptr
          : curl_slist_append(curl_slist_append(nullptr, "Content-Type: application/json"),
                              "Expect:");
  Transfer transfer{fetch, curl};
  const absl::Cleanup free = [&] {
    curl_multi_remove_handle(multi, curl);
    curl_easy_cleanup(curl);
    curl_multi_cleanup(multi);
    curl_slist_free_all(headers);
  };
  SetOptions(fetch, curl);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_multi_add_handle(multi, curl);

  int running = 1;
  while (curl_multi_perform(multi, &running) == CURLM_OK && running > 0) {
    RETURN_IF_ERROR(fetch.on_tick());
    curl_multi_poll(multi, nullptr, 0, kTickMilliseconds, nullptr);
  }
  RETURN_IF_ERROR(transfer.status);
  long request_bytes = 0;  // NOLINT(google-runtime-int): libcurl's type.
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &request_bytes);
  if (fetch.sent != nullptr && request_bytes > 0) *fetch.sent = true;
  const CURLMsg* done = curl_multi_info_read(multi, &running);
  if (const CURLcode code = done != nullptr ? done->data.result : CURLE_FAILED_INIT;
      code != CURLE_OK) {
    return Failure(
        Reason::kDownloadFailed,
        fetch.local ? "the connection to the server failed" : "cannot download " + fetch.url, ": ",
        error[0] != 0 ? error.data() : curl_easy_strerror(code));
  }
  transfer.result.status = transfer.ResponseCode();
  transfer.result.link = HeaderOf(curl, "Link");
  transfer.result.rate_limit = HeaderOf(curl, "RateLimit");
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  transfer.result.retry_after = absl::Seconds(seconds);
  return transfer.result;
}

std::string EscapePath(std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    if (absl::ascii_isalnum(c) || absl::StrContains("/-_.", c)) {
      escaped += c;
    } else {
      absl::StrAppendFormat(&escaped, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

}  // namespace drover
