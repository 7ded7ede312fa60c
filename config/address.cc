#include "config/address.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {

bool Address::IsLocal() const {
  if (!socket_path.empty() || absl::EqualsIgnoreCase(host, "localhost")) return true;
  in_addr v4{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == 127;
  in6_addr v6{};
  return inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

std::string Address::ToString() const {
  if (!socket_path.empty()) return "unix:" + socket_path;
  return absl::StrCat(absl::StrContains(host, ':') ? "[" + host + "]" : host, ":", port);
}

absl::StatusOr<Address> ParseAddress(std::string_view text) {
  const auto bad = [&](std::string_view why) {
    return Failure(Reason::kInvalidArgument, "the address ", Quoted(text), " ", why);
  };
  std::string_view rest = text;
  if (absl::ConsumePrefix(&rest, "unix://") || absl::ConsumePrefix(&rest, "unix:")) {
    if (rest.empty() || rest.size() >= sizeof(sockaddr_un::sun_path)) {
      return bad("needs a socket path of 1 to 107 bytes");
    }
    return Address{.socket_path = std::string(rest)};
  }
  const size_t colon = rest.rfind(':');
  std::string_view host = rest.substr(0, colon);
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  if (colon == std::string_view::npos || host.empty() ||
      host.find_first_of(bracketed ? "/ " : ":/ ") != std::string_view::npos) {
    return bad("must be HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051, or unix:PATH");
  }
  Address address{.host = std::string(host)};
  if (!absl::SimpleAtoi(rest.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return bad("needs a port from 0 to 65535");
  }
  return address;
}

bool IsOff(std::string_view text) { return absl::EqualsIgnoreCase(text, "off"); }

absl::StatusOr<std::string> ParseOrigin(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  std::string_view origin = absl::StripSuffix(lower, "/");
  const size_t scheme = origin.find("://");
  if (origin != "*" && (scheme == 0 || scheme == std::string_view::npos ||
                        origin.find_first_of("/*, ", scheme + 3) != std::string_view::npos)) {
    return Failure(
        Reason::kInvalidArgument, "the origin ", Quoted(text),
        R"( must be "*", or SCHEME://HOST[:PORT] with no path, such as "http://localhost:3000")");
  }
  absl::ConsumeSuffix(&origin, origin.starts_with("https:") ? ":443" : ":80");
  return std::string(origin);
}

}  // namespace drover
