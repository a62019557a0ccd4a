#include "sidecar/sources/ras.h"

#include <fmt/core.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/evidence/reports/report.h"
#include "lib/http/server.h"

namespace whichrank::sidecar {
namespace {

constexpr int kSilentRankSeconds = 5;  // how long RAS waits for one
constexpr Seconds kReportTime = 25s;
constexpr std::size_t kMaxReportBytes = 4 << 20;

// A pod's processes share the port, and the kernel may hand a connection to the one that is frozen.
constexpr Seconds kGreetingTime = 400ms;
constexpr int kConnections = 8;

// Empty if nobody greeted.
Result<std::string> converse(const addrinfo& peer, const std::string& address, const std::string& request,
                             Seconds greeting_time, const std::stop_token& stop) {
  const Descriptor socket(::socket(peer.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval connect_limit{.tv_sec = 1};
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &connect_limit, sizeof connect_limit) != 0 ||
      ::connect(socket.get(), peer.ai_addr, peer.ai_addrlen) != 0 ||
      ::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
    return system_error("ask RAS at", address);
  }
  std::string report;
  std::array<char, 16384> buffer;
  const SteadyTime began = steady_now();
  while (steady_now() - began < (report.empty() ? greeting_time : kReportTime) && !stop.stop_requested()) {
    pollfd readable{.fd = socket.get(), .events = POLLIN};
    if (::poll(&readable, 1, 100) <= 0) continue;
    const ssize_t count = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (count < 0) return system_error("read RAS at", address);
    if (count == 0) return report;
    if (report.append(buffer.data(), count).size() > kMaxReportBytes) return Error{"the RAS report is over 4 MiB"};
  }
  if (report.empty()) return report;
  return Error{"RAS at " + address + " did not finish its report"};
}

Result<std::string> fetch_report(const std::string& address, const std::stop_token& stop) {
  const auto at = http::parse_address(address);
  if (!at) return at.error();
  const std::string port = std::to_string(at->port);
  if (at->host == "localhost") {  // an image of ours has no /etc/hosts outside a pod
    if (auto report = fetch_report("127.0.0.1:" + port, stop)) return report;
    return fetch_report("[::1]:" + port, stop);
  }
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(at->host.c_str(), port.c_str(), &hints, &found) != 0) {
    return Error{"cannot resolve RAS's address " + address};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> peers(found, ::freeaddrinfo);
  // Text, because releases before 2.28.7 have no JSON.
  const std::string request = fmt::format("timeout {}\nverbose status\n", kSilentRankSeconds);
  for (int attempt = 1; attempt <= kConnections && !stop.stop_requested(); ++attempt) {
    auto report = converse(*peers, address, request, attempt < kConnections ? kGreetingTime : kReportTime, stop);
    if (!report || !report->empty()) return report;
  }
  return Error{"RAS at " + address + " does not answer"};
}

}  // namespace

Result<Digest> ask_ras(const std::string& address, const std::stop_token& stop) {
  const Result<std::string> text = fetch_report(address, stop);
  return text ? diagnosis::read_report("ras", *text) : text.error();
}

}  // namespace whichrank::sidecar
