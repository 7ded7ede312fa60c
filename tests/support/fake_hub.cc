#include "tests/support/fake_hub.h"

#include <netinet/in.h>
#include <openssl/sha.h>
#include <sys/socket.h>

#include <array>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace drover::test {
namespace {

std::string HttpResponse(int status, std::string_view body, std::string_view headers = "") {
  return absl::StrCat("HTTP/1.1 ", status,
                      " X\r\nConnection: close\r\nContent-Length: ", body.size(), "\r\n", headers,
                      "\r\n", body);
}

size_t NumberAfter(const std::string& text, std::string_view label) {
  const size_t at = text.find(label);
  return at == std::string::npos ? 0 : std::stoul(text.substr(at + label.size()));
}

}  // namespace

FakeHub::FakeHub(Files files, Behaviour behaviour)
    : commits_{std::move(files)},
      behaviour_(std::move(behaviour)),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* name = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_.get(), name, size) != 0 || listen(listener_.get(), 16) != 0 ||
      getsockname(listener_.get(), name, &size) != 0) {
    throw std::runtime_error("cannot listen on loopback");
  }
  endpoint_ = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    while (true) {
      const Fd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!client.valid()) return;
      std::string request;
      for (char byte = 0; !request.ends_with("\r\n\r\n") && read(client.get(), &byte, 1) == 1;)
        request += byte;
      const std::string response = Answer(request);
      send(client.get(), response.data(), response.size(), MSG_NOSIGNAL);
    }
  });
}

FakeHub::~FakeHub() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

std::vector<std::string> FakeHub::downloads() {
  const std::scoped_lock lock(mutex_);
  return downloads_;
}

void FakeHub::Commit(Files files, bool after_lookup) {
  const std::scoped_lock lock(mutex_);
  commits_.push_back(std::move(files));
  if (!after_lookup) main_ = commits_.size() - 1;
}

void FakeHub::Fail(const std::string& part, const std::vector<std::string>& heads) {
  const std::scoped_lock lock(mutex_);
  for (const std::string& head : heads) faults_.emplace_back(part, head);
}

std::string FakeHub::ListPage(size_t commit, size_t first) const {
  const Files& files = commits_.at(commit);
  nlohmann::json list = nlohmann::json::array();
  size_t index = 0;
  for (const auto& [name, content] : files) {
    if (index++ - first >= 2) continue;
    std::array<unsigned char, 32> sum{};
    SHA256(reinterpret_cast<const unsigned char*>(content.data()), content.size(), sum.data());
    const std::string hex =
        absl::BytesToHexString({reinterpret_cast<char*>(sum.data()), sum.size()});
    list.push_back(
        {{"type", "file"}, {"path", name}, {"size", content.size()}, {"oid", hex.substr(0, 40)}});
    if (!name.ends_with(".json")) list.back()["lfs"]["oid"] = hex;
  }
  const std::string link =
      absl::StrCat("Link: <", endpoint_, "/api/models/acme/tiny/tree/", commit,
                   "?recursive=true&cursor=", first + 2, ">; rel=\"next\"\r\n");
  return HttpResponse(200, list.dump(), first + 2 < files.size() ? link : "");
}

// The first commit is older than any test, and the others are newer.
std::string FakeHub::LookUp(std::string_view revision) {
  if (revision != "main" && revision != "v1") return HttpResponse(404, "");
  const size_t commit = revision == "v1" ? 0 : std::exchange(main_, commits_.size() - 1);
  const nlohmann::json info = {
      {"sha", absl::StrCat(commit)},
      {"lastModified", commit == 0 ? "2020-01-01T00:00:00.000Z" : "2200-01-01T00:00:00.000Z"}};
  return HttpResponse(200, info.dump());
}

// `path` is "COMMIT/NAME".
std::string FakeHub::ServeFile(std::string_view path, const std::string& request) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(path, absl::MaxSplits('/', 1));
  const Files& files = commits_.at(parts.first == "main" ? main_ : std::stoul(parts.first));
  const auto file = files.find(parts.second);
  if (file == files.end()) return HttpResponse(404, "");
  const size_t from = behaviour_.ignore_ranges ? 0 : NumberAfter(request, "Range: bytes=");
  std::string body = file->second.substr(from);
  if (behaviour_.corrupt) body.back() ^= 1;
  downloads_.push_back(absl::StrCat(parts.second, "@", from));
  const std::string response = HttpResponse(from > 0 ? 206 : 200, body);
  return response.substr(
      0, response.size() - body.size() + std::min(body.size(), behaviour_.cut_after));
}

std::string FakeHub::Answer(const std::string& request) {
  const std::scoped_lock lock(mutex_);
  const std::vector<std::string_view> words = absl::StrSplit(request, ' ');
  std::string_view path = words.size() > 1 ? words[1] : "";
  const auto applies = [&](const auto& fault) { return absl::StrContains(path, fault.first); };
  if (const auto fault = std::ranges::find_if(faults_, applies); fault != faults_.end()) {
    const std::string head = fault->second;
    faults_.erase(fault);
    return head.empty() ? "" : absl::StrCat("HTTP/1.1 ", head, "Content-Length: 0\r\n\r\n");
  }
  if (!behaviour_.token.empty() && !absl::StrContains(request, "Bearer " + behaviour_.token))
    return HttpResponse(401, "");
  if (absl::ConsumePrefix(&path, "/api/models/acme/tiny/revision/")) return LookUp(path);
  if (path.starts_with("/api/models/acme/tiny/tree/"))
    return ListPage(NumberAfter(request, "/tree/"), NumberAfter(request, "cursor="));
  if (absl::ConsumePrefix(&path, "/acme/tiny/resolve/"))
    return HttpResponse(302, "moved", absl::StrCat("Location: /cdn/", path, "\r\n"));
  return absl::ConsumePrefix(&path, "/cdn/") ? ServeFile(path, request) : HttpResponse(404, "");
}

}  // namespace drover::test
