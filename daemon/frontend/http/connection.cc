#include "daemon/frontend/http/connection.h"

#include <netinet/tcp.h>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "daemon/frontend/listener/request_id.h"
#include "lib/text/display.h"

namespace drover {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;

constexpr uint32_t kMaxHeaderBytes = 32 << 10;
constexpr size_t kReadBytes = 16 << 10;
// Bodies over kSmallBody may together take at most kLargeBodies times `request_size`, and at most
// kLargeBodyBytes.
constexpr size_t kSmallBody = 64 << 10;
constexpr size_t kLargeBodies = 16;
constexpr size_t kLargeBodyBytes = size_t{128} << 20;
// The time allowed for a whole body to arrive, and for a client to accept each write.
constexpr std::chrono::minutes kTransferLimit{5};
// How long input is read and discarded before closing. Closing a socket with unread input resets
// the connection, which could lose an error response in transit.
constexpr std::chrono::seconds kLinger{5};

class BeastConnection final : public HttpConnection,
                              public std::enable_shared_from_this<BeastConnection> {
 public:
  BeastConnection(HttpServerState& state, Fd socket) : server_(state) {
    // TCP keepalive detects a client that has silently vanished within three minutes.
    for (const auto& [level, option, value] :
         {std::tuple<int, int, int>(IPPROTO_TCP, TCP_NODELAY, 1),
          {SOL_SOCKET, SO_KEEPALIVE, 1},
          {IPPROTO_TCP, TCP_KEEPIDLE, 120},
          {IPPROTO_TCP, TCP_KEEPINTVL, 15},
          {IPPROTO_TCP, TCP_KEEPCNT, 4}}) {
      setsockopt(socket.get(), level, option, &value, sizeof value);
    }
    ErrorCode error;
    if (!socket_.assign({AF_UNSPEC, 0}, socket.get(), error)) socket.Release();
  }

  void Begin(bool refuse) {
    ++server_.usable;
    Await(server_.limits.header_timeout);
    if (server_.tls == nullptr) return Greet(refuse);
    tls_ = std::make_unique<asio::ssl::stream<Socket&>>(socket_, SSL_new(server_.tls));
    tls_->async_handshake(asio::ssl::stream_base::server,
                          [self = shared_from_this(), refuse](ErrorCode error) {
                            if (error || self->stage_ == Stage::kClosed) return self->Close();
                            self->Greet(refuse);
                          });
  }

  Clock::time_point SilentSince() const override {
    return stage_ == Stage::kAnswering ? Clock::time_point::max() : heard_;
  }

  void CloseOnceIdle() override {
    if (stage_ == Stage::kIdle) SetDeadline(std::min(deadline_, heard_ + std::chrono::seconds(1)));
  }

  void Close() override {
    if (stage_ == Stage::kClosed) return;
    if (exchange_) exchange_->Disconnect();
    Enter(Stage::kClosed);
    ErrorCode ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    server_.connections.erase(shared_from_this());
  }

 private:
  enum class Stage { kIdle, kHeaders, kBody, kAnswering, kLingering, kClosed };

  using Socket = asio::generic::stream_protocol::socket;
  // One type for all handlers, so that TLS is compiled once.
  using OnTransfer = std::function<void(ErrorCode, size_t)>;

  void Greet(bool refuse) {
    if (refuse)
      Refuse(503, "too_many_connections",
             absl::StrCat("all ", server_.limits.http_connections,
                          " connections are busy (http_connections)"));
    Read();
  }

  void Enter(Stage stage) {
    if (stage_ < Stage::kLingering && stage >= Stage::kLingering) --server_.usable;
    if (stage_ == Stage::kAnswering) --server_.open_replies;
    if (stage == Stage::kAnswering) {
      ++server_.open_replies;
    } else {
      exchange_.reset();
      server_.body_bytes -= std::exchange(charged_, 0);
    }
    if (stage != Stage::kBody) parser_.reset();
    stage_ = stage;
  }

  void Await(absl::Duration wait) { SetDeadline(Clock::now() + absl::ToChronoNanoseconds(wait)); }

  // The timer is rearmed only for an earlier deadline, so most writes need no system call for it.
  void SetDeadline(Clock::time_point deadline) {
    deadline_ = deadline;
    if (deadline >= armed_) return;
    timer_.expires_at(armed_ = deadline);
    timer_.async_wait([self = shared_from_this()](ErrorCode cancelled) {
      if (!cancelled && self->stage_ != Stage::kClosed) self->OnTimer();
    });
  }

  void OnTimer() {
    armed_ = Clock::time_point::max();
    if (Clock::now() < deadline_) return SetDeadline(deadline_);
    if (writing_ || (stage_ != Stage::kHeaders && stage_ != Stage::kBody)) return Close();
    Refuse(408, "request_timeout",
           absl::StrCat("the request's ", stage_ == Stage::kHeaders ? "headers" : "body",
                        " did not arrive in time (header_timeout is ",
                        HumanDuration(server_.limits.header_timeout), ")"));
  }

  // Keeps reading while a request is being answered, since that is how a disconnect is detected.
  void Read() {
    if (reading_ || stage_ == Stage::kClosed ||
        (stage_ == Stage::kAnswering && input_.size() > kSmallBody))
      return;
    reading_ = true;
    OnTransfer done = [self = shared_from_this()](ErrorCode error, size_t size) {
      self->reading_ = false;
      if (error) return self->Close();
      self->heard_ = Clock::now();
      if (self->stage_ != Stage::kLingering) self->input_.append(self->block_.data(), size);
      self->Parse();
      self->Read();
    };
    if (tls_) return tls_->async_read_some(asio::buffer(block_), std::move(done));
    socket_.async_read_some(asio::buffer(block_), std::move(done));
  }

  void Parse() {
    if (stage_ == Stage::kIdle) input_.erase(0, input_.find_first_not_of("\r\n"));
    if (stage_ == Stage::kIdle && !input_.empty()) {
      Enter(Stage::kHeaders);
      request_ = {};
      parser_ = std::make_unique<Parser>();
      parser_->header_limit(kMaxHeaderBytes);
      // Fits() checks the size instead, so that the error has the request's id and CORS headers.
      parser_->body_limit(boost::none);
      Await(server_.limits.header_timeout);
    }
    while (parser_ && !input_.empty()) {
      ErrorCode error;
      input_.erase(0, parser_->put(asio::buffer(input_), error));
      if (error == http::error::header_limit ||
          (error == http::error::need_more && input_.size() > kMaxHeaderBytes)) {
        return Refuse(431, "headers_too_large", "the request's headers are over 32 KiB");
      }
      if (error == http::error::need_more) return;
      if (error)
        return Refuse(400, "malformed_http",
                      "this is not an HTTP/1.1 request (" + error.message() +
                          "); TLS and gRPC clients need another address");
      if (stage_ == Stage::kHeaders && parser_->is_header_done() && !OnHeaders(*parser_)) return;
      if (stage_ == Stage::kBody) OnBodyPart(*parser_);
    }
  }

  using Parser = http::request_parser<http::basic_dynamic_body<boost::beast::flat_buffer>>;

  // Returns false if the request was answered without reading its body.
  bool OnHeaders(const Parser& parser) {
    const auto& message = parser.get();
    request_.method = message.method_string();
    std::tie(request_.path, request_.query) = std::pair<std::string, std::string>(
        absl::StrSplit(std::string_view(message.target()), absl::MaxSplits('?', 1)));
    for (const auto& field : message)
      request_.headers.emplace(absl::AsciiStrToLower(std::string_view(field.name_string())),
                               field.value());
    request_.id = RequestId(request_.Header("x-request-id"));
    request_.reply_headers = {{"X-Request-Id", request_.id}};
    chunked_ = message.version() >= 11;
    keep_alive_ = chunked_ && message.keep_alive();
    Enter(Stage::kBody);
    body_deadline_ = Clock::now() + kTransferLimit;
    if (std::optional<HttpResponse> response = server_.handler.OnHeaders(request_)) {
      keep_alive_ = keep_alive_ && parser.is_done();
      Answer()->Reply(*std::move(response));
      return false;
    }
    if (!Fits(parser.content_length().value_or(0))) return false;
    if (!parser.is_done() && chunked_ &&
        absl::EqualsIgnoreCase(request_.Header("expect"), "100-continue"))
      Write("HTTP/1.1 100 Continue\r\n\r\n");
    return true;
  }

  bool Fits(uint64_t size) {
    if (size <= server_.limits.request_size) return true;
    Refuse(413, "request_too_large",
           absl::StrCat("the request's body is over ", server_.limits.request_size,
                        " bytes (request_size)"));
    return false;
  }

  void OnBodyPart(const Parser& parser) {
    const size_t size = parser.get().body().size();
    if (!Fits(size)) return;
    if (size > kSmallBody) {
      server_.body_bytes += size - std::exchange(charged_, size);
      if (server_.body_bytes >
          std::min(kLargeBodies * server_.limits.request_size, kLargeBodyBytes)) {
        server_.body_bytes -= std::exchange(charged_, 0);
        return Refuse(503, "too_many_uploads", "too many large requests are under way");
      }
    }
    if (!parser.is_done()) {
      return SetDeadline(std::min(
          body_deadline_, Clock::now() + absl::ToChronoNanoseconds(server_.limits.header_timeout)));
    }
    HttpRequest request = request_;
    request.body = boost::beast::buffers_to_string(parser.get().body().data());
    server_.handler.Handle(std::move(request), Answer());
  }

  void Refuse(int status, std::string_view code, std::string_view message) {
    if (request_.id.empty()) request_.reply_headers = {{"X-Request-Id", RequestId("")}};
    keep_alive_ = false;
    Answer()->Reply(
        server_.handler.Refusal(request_, {status, std::string(code), std::string(message)}));
  }

  std::shared_ptr<HttpExchange> Answer() {
    Enter(Stage::kAnswering);
    if (!writing_) SetDeadline(Clock::time_point::max());
    exchange_ = std::make_shared<HttpExchange>(server_.limits.stream_buffer,
                                               [&io = server_.io, weak = weak_from_this()] {
                                                 asio::post(io, [weak] {
                                                   if (const auto self = weak.lock()) self->Pump();
                                                 });
                                               });
    return exchange_;
  }

  std::string HeadOf(const HttpResponse& response, bool streamed) const {
    std::string head = absl::StrCat(
        "HTTP/1.1 ", response.status, " ",
        std::string_view(http::obsolete_reason(http::int_to_status(response.status))), "\r\n");
    const auto add = [&](std::string_view name, const absl::AlphaNum& value) {
      absl::StrAppend(&head, name, ": ", value, "\r\n");
    };
    add("Date", absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(), absl::UTCTimeZone()));
    if (response.status != 204) add("Content-Type", response.content_type);
    if (response.status != 204 && !streamed) add("Content-Length", response.body.size());
    if (streamed && chunked_) add("Transfer-Encoding", "chunked");
    if (!keep_alive_) add("Connection", "close");
    for (const HttpHeaders* headers : {&request_.reply_headers, &response.headers}) {
      for (const auto& [name, value] : *headers) add(name, value);
    }
    return head + "\r\n";
  }

  void Pump() {
    if (writing_ || stage_ != Stage::kAnswering) return;
    const HttpExchange::Output output = exchange_->Take();
    std::string bytes;
    if (output.start) {
      keep_alive_ = keep_alive_ && !server_.draining;
      bytes = HeadOf(*output.start, output.streamed);
      if (request_.method != "HEAD") bytes += output.start->body;
    }
    if (!output.streamed || !chunked_) {
      bytes += output.bytes;
    } else {
      if (!output.bytes.empty())
        absl::StrAppend(&bytes, absl::Hex(output.bytes.size()), "\r\n", output.bytes, "\r\n");
      if (output.ended) bytes += "0\r\n\r\n";
    }
    if (!bytes.empty() || output.ended) Write(std::move(bytes), output.ended);
  }

  void Write(std::string bytes, bool last = false) {
    writing_ = true;
    output_ = std::move(bytes);
    if (stage_ == Stage::kAnswering) SetDeadline(Clock::now() + kTransferLimit);
    OnTransfer done = [self = shared_from_this(), last](ErrorCode error, size_t /*size*/) {
      self->writing_ = false;
      std::string().swap(self->output_);
      if (error) return self->Close();
      if (self->stage_ != Stage::kAnswering) return;
      if (last) return self->OnAnswered();
      self->SetDeadline(Clock::time_point::max());
      self->Pump();
    };
    if (tls_) return asio::async_write(*tls_, asio::buffer(output_), std::move(done));
    asio::async_write(socket_, asio::buffer(output_), std::move(done));
  }

  void OnAnswered() {
    heard_ = Clock::now();
    if (keep_alive_) {
      Enter(Stage::kIdle);
      Await(server_.limits.idle_timeout);
      if (server_.handing_over) CloseOnceIdle();
      Parse();
    } else {
      Enter(Stage::kLingering);
      SetDeadline(heard_ + kLinger);
      ErrorCode ignored;
      std::ignore = socket_.shutdown(asio::socket_base::shutdown_send, ignored);
    }
    Read();
  }

  HttpServerState& server_;
  Socket socket_{server_.io};
  std::unique_ptr<asio::ssl::stream<Socket&>> tls_;
  asio::steady_timer timer_{server_.io};
  Clock::time_point deadline_;
  Clock::time_point armed_ = Clock::time_point::max();
  Clock::time_point heard_ = Clock::now();
  Stage stage_ = Stage::kIdle;
  bool reading_ = false;
  bool writing_ = false;
  std::array<char, kReadBytes> block_;
  std::string input_;
  std::string output_;

  // The state of the current request.
  std::unique_ptr<Parser> parser_;
  HttpRequest request_;  // Without its body.
  Clock::time_point body_deadline_;
  size_t charged_ = 0;
  bool chunked_ = true;
  bool keep_alive_ = true;
  std::shared_ptr<HttpExchange> exchange_;
};

}  // namespace

void HttpConnection::Start(HttpServerState& state, Fd socket, bool refuse) {
  const auto connection = std::make_shared<BeastConnection>(state, std::move(socket));
  state.connections.insert(connection);
  connection->Begin(refuse);
}

}  // namespace drover
