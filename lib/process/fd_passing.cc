#include "lib/process/fd_passing.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace drover {
namespace {

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

ssize_t SendWithFd(int socket, std::string_view bytes, const Fd* file, int flags) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  ControlBuffer control;
  if (file != nullptr) {
    message.msg_control = &control;
    message.msg_controllen = sizeof control;
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    const int fd = file->get();
    std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  }
  return sendmsg(socket, &message, flags);
}

ssize_t ReceiveWithFd(int socket, std::span<char> buffer, std::deque<Fd>& files, int flags) {
  iovec data{buffer.data(), buffer.size()};
  ControlBuffer control;
  // With no padding in the length, the kernel passes one descriptor and closes any others.
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = &control,
                 .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t size = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
  if (size <= 0) return size;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message);
      header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
    files.emplace_back(fd);
  } else if ((message.msg_flags & MSG_CTRUNC) != 0) {
    files.emplace_back();
  }
  return size;
}

}  // namespace drover
