#include "tests/support/http.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <array>
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace drover::test {

std::vector<Json> HttpReply::events() const {
  std::vector<Json> events;
  for (const std::string_view event : absl::StrSplit(body, "\n\n", absl::SkipEmpty())) {
    if (event == "data: [DONE]") return events;
    events.push_back(Json::parse(event.substr(6)));
  }
  if (events.empty() || !events.back().contains("error"))
    throw std::runtime_error("the stream has no end: " + body);
  return events;
}

std::vector<Json> HttpReply::named_events() const {
  std::vector<Json> events;
  for (const std::string_view event : absl::StrSplit(body, "\n\n", absl::SkipEmpty())) {
    if (event.starts_with(':')) continue;
    const std::pair<std::string, std::string> parts = absl::StrSplit(event, "\ndata: ");
    events.push_back(Json::parse(parts.second));
    if (parts.first != "event: " + events.back()["type"].get<std::string>())
      throw std::runtime_error("an event has the wrong name: " + std::string(event));
  }
  return events;
}

std::vector<Json> HttpReply::lines() const {
  std::vector<Json> lines;
  for (const std::string_view line : absl::StrSplit(body, '\n', absl::SkipEmpty()))
    lines.push_back(Json::parse(line));
  return lines;
}

HttpClient::HttpClient(const std::string& address)
    : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const timeval limit{.tv_sec = 60};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket_.get(), SOL_SOCKET, option, &limit, sizeof limit);
  const sockaddr_in to{AF_INET,
                       htons(std::stoi(address.substr(address.rfind(':') + 1))),
                       {inet_addr(address.substr(0, address.rfind(':')).c_str())}};
  if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) != 0)
    throw std::runtime_error("cannot connect to " + address);
}

bool HttpClient::Send(std::string_view bytes) {
  return send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

bool HttpClient::Fill() {
  std::array<char, 65536> buffer;
  const ssize_t size = read(socket_.get(), buffer.data(), buffer.size());
  if (size < 0 && errno == EAGAIN) throw std::runtime_error("the server is silent");
  if (size > 0) input_.append(buffer.data(), size);
  return size > 0;
}

std::string HttpClient::Take(size_t size) {
  while (input_.size() < size && Fill()) {
  }
  std::string taken = input_.substr(0, size);
  input_.erase(0, size);
  return taken;
}

std::string HttpClient::Line() {
  while (input_.find("\r\n") == std::string::npos) {
    if (!Fill()) return "";
  }
  std::string line = Take(input_.find("\r\n"));
  Take(2);
  return line;
}

HttpReply HttpClient::ReadHead() {
  HttpReply reply;
  const std::string first = Line();
  if (first.empty()) return reply;
  reply.status = std::stoi(first.substr(9));
  for (std::string line; !(line = Line()).empty();) {
    reply.headers[absl::AsciiStrToLower(line.substr(0, line.find(':')))] =
        line.substr(line.find(':') + 2);
  }
  return reply;
}

std::string HttpClient::ReadChunk() {
  const std::string size = Line();
  if (size.empty()) return "";
  std::string chunk = Take(std::stoul(size, nullptr, 16));
  Line();
  return chunk;
}

HttpReply HttpClient::Read() {
  HttpReply reply = ReadHead();
  if (reply.headers.contains("content-length")) {
    reply.body = Take(std::stoul(reply.headers["content-length"]));
  } else if (reply.headers.contains("transfer-encoding")) {
    for (std::string chunk; !(chunk = ReadChunk()).empty();) reply.body += chunk;
  } else if (reply.status == 200) {
    reply.body = Take(SIZE_MAX);
  }
  return reply;
}

std::string HttpClient::Request(const std::string& method, const std::string& path,
                                const std::string& body, const std::string& headers) {
  return absl::StrCat(method, " ", path, " HTTP/1.1\r\n", headers,
                      "Host: 127.0.0.1\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
}

HttpReply HttpClient::Get(const std::string& path, const std::string& headers) {
  Send(Request("GET", path, "", headers));
  return Read();
}

HttpReply HttpClient::Post(const std::string& path, const Json& body, const std::string& headers) {
  Send(Request("POST", path, body.dump(), headers));
  return Read();
}

}  // namespace drover::test
