#include "lib/protocol/local_call.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "lib/base/unix_socket.h"

namespace whichrank::protocol {
namespace {

constexpr std::size_t kLargestCall = 64 << 10;
constexpr std::size_t kLargestAnswer = 4 << 20;
constexpr Seconds kTransferTime = 10s;
// The first byte of an answer.
constexpr std::string_view kSucceeded = "+";
constexpr std::string_view kFailed = "-";

bool has_event(const Descriptor& stream, short events, SteadyTime deadline) {
  pollfd wanted{.fd = stream.get(), .events = events};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_now());
  return left > 0ms && ::poll(&wanted, 1, static_cast<int>(left.count())) != 0;
}

// Writes both pieces, and then the end of the stream.
bool send_whole(const Descriptor& stream, std::string_view head, std::string_view body, SteadyTime deadline) {
  for (std::string_view rest : {head, body}) {
    while (!rest.empty()) {
      const ssize_t sent = ::send(stream.get(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && (errno != EAGAIN || !has_event(stream, POLLOUT, deadline))) return false;
      if (sent > 0) rest.remove_prefix(sent);
    }
  }
  return ::shutdown(stream.get(), SHUT_WR) == 0;
}

Result<std::string> receive_whole(const Descriptor& stream, std::size_t limit, SteadyTime deadline) {
  std::string text;
  std::array<char, 16 << 10> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init): recv fills it
  while (text.size() <= limit) {
    const ssize_t got = ::recv(stream.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got == 0) return text;
    if (got < 0 && errno != EAGAIN) return system_error("read", "the socket");
    if (got < 0 && !has_event(stream, POLLIN, deadline)) return Error{"there was no answer in time"};
    if (got > 0) text.append(buffer.data(), got);
  }
  return Error{"the message is too large"};
}

}  // namespace

Result<std::string> call_agent(const Descriptor& socket, const std::string& path, std::string_view body,
                               Seconds timeout, const std::stop_token& stop) {
  const SteadyTime deadline = steady_now() + timeout;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return system_error("create", "a socket");
  const Descriptor stream(ends[0]);
  if (const Descriptor agents_end(ends[1]); !send_files(socket, {&agents_end, 1})) return Error{"it takes no calls"};
  const std::stop_callback hang_up(stop, [&] { ::shutdown(stream.get(), SHUT_RDWR); });
  if (!send_whole(stream, path + "\n", body, deadline)) return Error{"it did not take the call"};

  Result<std::string> answer = receive_whole(stream, kLargestAnswer, deadline);
  if (!answer) return answer;
  if (answer->empty() || stop.stop_requested()) return Error{"the call was cut off"};
  const bool has_succeeded = answer->starts_with(kSucceeded);
  answer->erase(0, kSucceeded.size());
  if (!has_succeeded) return Error{*std::move(answer)};
  return answer;
}

Result<LocalCall> LocalCall::read(Descriptor stream) {
  const Result<std::string> text = receive_whole(stream, kLargestCall, steady_now() + kTransferTime);
  if (!text) return text.error();
  const std::size_t end = text->find('\n');
  if (end == std::string::npos) return Error{"the call names no path"};
  LocalCall call;
  call.stream_ = std::move(stream);
  call.path_ = text->substr(0, end);
  call.body_ = text->substr(end + 1);
  return call;
}

bool LocalCall::is_open() const {
  pollfd hang_up{.fd = stream_.get()};  // poll() reports that unasked
  return ::poll(&hang_up, 1, 0) == 0;
}

void LocalCall::answer(const Result<std::string>& reply) const {
  send_whole(stream_, reply ? kSucceeded : kFailed, reply ? *reply : reply.error().message,
             steady_now() + kTransferTime);
}

}  // namespace whichrank::protocol
