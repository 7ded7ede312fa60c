#include "lib/download/http.h"

#include <curl/curl.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

struct Transfer {
  const HttpGet& get;
  CURL* curl;
  absl::Status status;

  int ResponseCode() const {
    long code = 0;  // NOLINT(google-runtime-int): libcurl's type.
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return static_cast<int>(code);
  }
};

size_t OnBody(char* bytes, size_t /*one*/, size_t size, void* user) {
  Transfer& transfer = *static_cast<Transfer*>(user);
  const int code = transfer.ResponseCode();
  if (curl_off_t length = 0;
      transfer.get.body_size != nullptr &&
      curl_easy_getinfo(transfer.curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length) == CURLE_OK &&
      length > 0)
    *transfer.get.body_size = length;
  if (code / 100 == 2) transfer.status = transfer.get.on_body(code, {bytes, size});
  return transfer.status.ok() ? size : 0;
}

int OnTick(void* user, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/,
           curl_off_t /*unused*/) {
  Transfer& transfer = *static_cast<Transfer*>(user);
  if (transfer.get.cancelled()) transfer.status = Failure(Reason::kCancelled, "cancelled");
  return transfer.status.ok() ? 0 : 1;
}

// A libcurl from another distribution would trust its own certificates, not this machine's.
const char* SystemCertificates() {
  if (const char* named = std::getenv("SSL_CERT_FILE"); named != nullptr && *named != 0)
    return named;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::error_code error; std::filesystem::exists(path, error)) return path;
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<HttpResult> Perform(const HttpGet& get) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  Transfer transfer{get, curl};
  std::array<char, CURL_ERROR_SIZE> error{};
  curl_easy_setopt(curl, CURLOPT_URL, get.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "drover/" DROVER_VERSION);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 120L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnTick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (const char* certificates = SystemCertificates())
    curl_easy_setopt(curl, CURLOPT_CAINFO, certificates);
  if (get.from > 0) curl_easy_setopt(curl, CURLOPT_RANGE, absl::StrCat(get.from, "-").c_str());
  if (!get.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, get.token.c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  RETURN_IF_ERROR(transfer.status);
  if (code != CURLE_OK) {
    return Failure(Reason::kDownloadFailed, "cannot download ", get.url, ": ",
                   error[0] != 0 ? error.data() : curl_easy_strerror(code));
  }
  HttpResult result{.status = transfer.ResponseCode()};
  if (curl_header* link = nullptr;
      curl_easy_header(curl, "Link", 0, CURLH_HEADER, -1, &link) == CURLHE_OK) {
    result.link = link->value;
  }
  return result;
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
