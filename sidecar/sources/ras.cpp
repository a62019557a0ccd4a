#include "sidecar/sources/ras.h"

#include <fmt/core.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/evidence/reports/report.h"
#include "lib/http/server.h"
#include "lib/model/rank_variables.h"
#include "sidecar/sources/dump_requests.h"

namespace whichrank::sidecar {
namespace {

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

Result<std::string> fetch_report(const std::string& address, int patience, const std::stop_token& stop) {
  const auto at = http::parse_address(address);
  if (!at) return at.error();
  const std::string port = std::to_string(at->port);
  if (at->host == "localhost") {  // an image of ours has no /etc/hosts outside a pod
    if (auto report = fetch_report("127.0.0.1:" + port, patience, stop)) return report;
    return fetch_report("[::1]:" + port, patience, stop);
  }
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(at->host.c_str(), port.c_str(), &hints, &found) != 0) {
    return Error{"cannot resolve RAS's address " + address};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> peers(found, ::freeaddrinfo);
  // Text, because releases before 2.28.7 have no JSON.
  const std::string request = fmt::format("timeout {}\nverbose status\n", patience);
  for (int attempt = 1; attempt <= kConnections && !stop.stop_requested(); ++attempt) {
    auto report = converse(*peers, address, request, attempt < kConnections ? kGreetingTime : kReportTime, stop);
    if (!report || !report->empty()) return report;
  }
  return Error{"RAS at " + address + " does not answer"};
}

std::optional<int> own_index() {
  for (const char* name : kPodIndexVariables) {
    if (const auto index = parse_int(environment(name))) return static_cast<int>(*index);
  }
  return std::nullopt;
}

}  // namespace

Ras::Ras(std::string address, int asking_pods, bool guided, http::Metrics& metrics)
    : address_(std::move(address)),
      asking_pods_(asking_pods),
      index_(own_index()),
      place_(guided ? asking_pods : 0),
      metrics_(metrics),
      asked_(count_of_requests(metrics, "ras")) {}

void Ras::ask(int patience) {
  if (address_.empty() || is_asking() || index_.value_or(place_) >= asking_pods_) return;
  asked_.Increment();
  answer_ = std::async(std::launch::async, fetch_report, address_, patience, stop_.get_token());
}

std::optional<Digest> Ras::take() {
  if (!is_asking() || answer_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return std::nullopt;
  const Result<std::string> text = answer_.get();
  const Result<Digest> report = text ? diagnosis::read_report("ras", *text) : text.error();
  if (!report) metrics_.error("ras", report.error().message);
  return report.value_or({});
}

}  // namespace whichrank::sidecar
