#include "daemon/supervisor/asio/channel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/process/fd_passing.h"
#include "proto/frames.h"

namespace drover {
namespace {

constexpr std::chrono::milliseconds kBatchTime{2};
// A read larger than this is part of a large message. The sender may be blocked on a full socket,
// so the next read is not delayed.
constexpr ssize_t kSmallRead = 16 << 10;

}  // namespace

Channel::Channel(boost::asio::io_context& io, Fd socket, Handlers handlers)
    : socket_(std::move(socket)),
      second_(fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0)),
      handlers_(std::move(handlers)),
      readable_(io),
      writable_(io),
      pause_(io) {
  Await(readable_, Descriptor::wait_read, &Channel::OnReadable);
}

Channel::~Channel() {
  readable_.release();
  writable_.release();
}

void Channel::Await(Descriptor& watcher, Descriptor::wait_type ready, void (Channel::*then)()) {
  boost::system::error_code error;
  std::ignore = watcher.assign(&watcher == &readable_ ? socket_.get() : second_.get(), error);
  watcher.async_wait(
      ready, [this, open = std::weak_ptr(open_), &watcher, then](boost::system::error_code failed) {
        if (open.expired()) return;
        if (failed) return handlers_.on_end();
        watcher.release();
        (this->*then)();
      });
}

void Channel::OnReadable() {
  const auto now = std::chrono::steady_clock::now();
  const ssize_t size = Read();
  if (!open_) return;
  if (size < 0) return handlers_.on_end();
  if (size == 0 || size > kSmallRead || now - std::exchange(pause_from_, now) > kBatchTime)
    return Await(readable_, Descriptor::wait_read, &Channel::OnReadable);
  pause_.expires_after(kBatchTime);
  pause_.async_wait([this, open = std::weak_ptr(open_)](boost::system::error_code /*cancelled*/) {
    if (open.expired()) return;
    pause_from_ = std::chrono::steady_clock::now();
    OnReadable();
  });
}

ssize_t Channel::Read() {
  const ssize_t size = ReceiveWithFd(socket_.get(), buffer_, received_files_, MSG_DONTWAIT);
  if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
  handlers_.on_bytes({buffer_.data(), static_cast<size_t>(size)});
  // Only the frame that is still incomplete can claim one.
  while (received_files_.size() > 1) received_files_.pop_front();
  return size;
}

void Channel::Drain() {
  while (open_ && Read() > 0) {
  }
}

void Channel::Shut() {
  open_.reset();
  shutdown(socket_.get(), SHUT_RDWR);
}

Fd Channel::TakeFile() {
  if (received_files_.empty()) return {};
  Fd file = std::move(received_files_.front());
  received_files_.pop_front();
  return file;
}

void Channel::Send(const wire::Command& command, SharedFd file) {
  const bool idle = unsent_.empty();
  AppendFrame(command, unsent_);
  if (file) unsent_files_.push_back(std::move(file));
  if (idle) Write();
}

// A failed write is not reported, because the read side detects the same closed connection.
void Channel::Write() {
  while (sent_ < unsent_.size()) {
    // Each file goes with the next single byte, so it arrives no later than its frame.
    const Fd* file = unsent_files_.empty() ? nullptr : unsent_files_.front().get();
    const std::string_view bytes =
        std::string_view(unsent_).substr(sent_, file != nullptr ? 1 : std::string_view::npos);
    const ssize_t size = SendWithFd(socket_.get(), bytes, file, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
      return Await(writable_, Descriptor::wait_write, &Channel::Write);
    if (size < 0) {
      // The stream now has a gap. The worker reads end of file, and exits.
      shutdown(socket_.get(), SHUT_WR);
      break;
    }
    sent_ += size;
    if (file != nullptr) unsent_files_.pop_front();
  }
  std::string().swap(unsent_);
  unsent_files_.clear();
  sent_ = 0;
}

}  // namespace drover
