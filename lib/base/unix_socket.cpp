#include "lib/base/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace whichrank {
namespace {

constexpr int kWaitingConnections = 128;

Descriptor socket_at(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return Descriptor();
  path.copy(address.sun_path, path.size());
  Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return Descriptor();
  return socket;
}

// One byte, since an empty message reads as the end of the connection.
struct FileMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFilesInMessage * sizeof(int))> control{};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

Descriptor listen_at(const std::string& path) {
  Descriptor socket = socket_at(path, ::bind);
  if (::listen(socket.get(), kWaitingConnections) != 0) return Descriptor();
  return socket;
}

Descriptor connect_to(const std::string& path) { return socket_at(path, ::connect); }

bool send_files(const Descriptor& socket, std::span<const Descriptor> files) {
  do {
    std::vector<int> numbers;
    for (const Descriptor& file : files.first(std::min(files.size(), kMostFilesInMessage)))
      numbers.push_back(file.get());
    files = files.subspan(numbers.size());
    const std::size_t bytes = numbers.size() * sizeof(int);
    FileMessage message;
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    *rights = {.cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    if (bytes > 0) std::memcpy(CMSG_DATA(rights), numbers.data(), bytes);
    message.header.msg_controllen = bytes > 0 ? CMSG_SPACE(bytes) : 0;
    if (::sendmsg(socket.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) != 1) return false;
  } while (!files.empty());
  return true;
}

std::optional<std::vector<Descriptor>> receive_files(Descriptor& socket) {
  FileMessage message;
  const ssize_t got = ::recvmsg(socket.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) socket = Descriptor();
  if (got <= 0) return std::nullopt;
  std::vector<Descriptor> files;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return files;
  for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
    files.emplace_back(number);
  }
  return files;
}

}  // namespace whichrank
