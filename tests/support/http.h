#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>
#include "lib/process/fd.h"

namespace drover::test {

using Json = nlohmann::ordered_json;

struct HttpReply {
  Json json() const { return Json::parse(body); }
  // The data of each server-sent event but the last, which must be [DONE] or an error.
  std::vector<Json> events() const;
  // The data of events that have names, each of which must be its data's `type`.
  std::vector<Json> named_events() const;
  std::vector<Json> lines() const;

  int status = 0;                              // 0 if the connection ended first.
  std::map<std::string, std::string> headers;  // By lower-case name.
  std::string body;
};

// A raw HTTP connection on loopback, on which the test controls every byte. Reads time out after a
// minute.
class HttpClient {
 public:
  explicit HttpClient(const std::string& address);

  // False if the server has hung up.
  bool Send(std::string_view bytes);
  HttpReply Read();
  HttpReply ReadHead();
  // After ReadHead(), the next chunk of the body. Empty at its end, or the connection's.
  std::string ReadChunk();

  // Each line of `headers` must end in CRLF.
  static std::string Request(const std::string& method, const std::string& path,
                             const std::string& body = "", const std::string& headers = "");
  HttpReply Get(const std::string& path, const std::string& headers = "");
  HttpReply Post(const std::string& path, const Json& body, const std::string& headers = "");

 private:
  bool Fill();
  std::string Line();
  std::string Take(size_t size);

  Fd socket_;
  std::string input_;
};

}  // namespace drover::test
