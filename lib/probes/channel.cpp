#include "lib/probes/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace whichrank::probes {
namespace {

struct Envelope {
  Envelope(void* message, std::size_t bytes) : content{message, bytes} {
    header.msg_iov = &content;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec content;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

std::pair<Channel, Channel> Channel::pair() {
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  return {Channel(Descriptor(ends[0])), Channel(Descriptor(ends[1]))};
}

void Channel::send(const void* message, std::size_t bytes, int descriptor) const {
  Envelope envelope(const_cast<void*>(message), bytes);
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_len = CMSG_LEN(sizeof descriptor);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  if (descriptor < 0) envelope.header.msg_controllen = 0;
  TEMP_FAILURE_RETRY(::sendmsg(socket_.get(), &envelope.header, MSG_NOSIGNAL));
}

std::optional<Descriptor> Channel::receive(void* message, std::size_t bytes) const {
  Envelope envelope(message, bytes);
  if (TEMP_FAILURE_RETRY(::recvmsg(socket_.get(), &envelope.header, MSG_CMSG_CLOEXEC)) != static_cast<ssize_t>(bytes) ||
      (envelope.header.msg_flags & MSG_CTRUNC) != 0) {
    return std::nullopt;
  }
  int descriptor = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header))
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  return Descriptor(descriptor);
}

void Channel::finish(Seconds timeout) const {
  if (::shutdown(socket_.get(), SHUT_WR) != 0) return;
  pollfd closed{.fd = socket_.get(), .events = POLLIN};
  TEMP_FAILURE_RETRY(::poll(&closed, 1, static_cast<int>(timeout / 1ms)));
}

}  // namespace whichrank::probes
