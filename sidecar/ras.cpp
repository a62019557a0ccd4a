#include "sidecar/ras.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "lib/host/file.h"
#include "lib/kube/server.h"
#include "lib/model/clock.h"

namespace whichrank::sidecar {
namespace {

constexpr double kPatienceSeconds = 20;  // RAS itself waits 5 s for each silent rank
constexpr std::size_t kMaxReportBytes = 4 << 20;

// Text, because releases before 2.28.7 have no JSON.
constexpr std::string_view kRequest = "verbose status\n";

Result<std::string> ask(const addrinfo& peer, const std::string& address, const std::stop_token& stop) {
  const host::Descriptor socket(::socket(peer.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval connect_limit{.tv_sec = 1};
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &connect_limit, sizeof connect_limit) != 0 ||
      ::connect(socket.get(), peer.ai_addr, peer.ai_addrlen) != 0 ||
      ::send(socket.get(), kRequest.data(), kRequest.size(), MSG_NOSIGNAL) < 0) {
    return host::system_error("ask RAS at", address);
  }
  std::string report;
  std::array<char, 16384> buffer;
  const double deadline = steady_seconds() + kPatienceSeconds;
  while (steady_seconds() < deadline && !stop.stop_requested()) {
    pollfd readable{.fd = socket.get(), .events = POLLIN};
    if (::poll(&readable, 1, 100) <= 0) continue;
    const ssize_t count = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (count < 0) return host::system_error("read RAS at", address);
    if (count == 0) return report;
    if (report.append(buffer.data(), count).size() > kMaxReportBytes) return Error{"the RAS report is over 4 MiB"};
  }
  return Error{"RAS at " + address + " did not finish its report"};
}

}  // namespace

Result<std::string> ask_ras(const std::string& address, const std::stop_token& stop) {
  const auto at = kube::parse_address(address);
  if (!at) return at.error();
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (at->host == "localhost") {  // an image of ours has no /etc/hosts outside a pod
    if (auto report = ask_ras("127.0.0.1:" + std::to_string(at->port), stop)) return report;
    return ask_ras("[::1]:" + std::to_string(at->port), stop);
  }
  if (::getaddrinfo(at->host.c_str(), std::to_string(at->port).c_str(), &hints, &found) != 0) {
    return Error{"cannot resolve RAS's address " + address};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> peers(found, ::freeaddrinfo);
  return ask(*peers, address, stop);
}

}  // namespace whichrank::sidecar
