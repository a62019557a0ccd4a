#include "operator/nodes/link_tester.h"

#include <algorithm>

#include "lib/kube/fabric_client.h"

namespace whichrank::op {
namespace {

constexpr int kLinkTestThreads = 4;
constexpr std::size_t kMostTests = 64;
constexpr Seconds kResultLifetime = 5s;
constexpr Seconds kCallTimeout = 8s;

}  // namespace

LinkTester::LinkTester() {
  for (int i = 0; i < kLinkTestThreads; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

void LinkTester::configure(http::Endpoint agent) {
  const std::lock_guard lock(mutex_);
  agent_ = std::move(agent);
}

LinkTest LinkTester::test(const std::string& url, const std::string& other_url) {
  const std::lock_guard lock(mutex_);
  std::erase_if(tests_, [now = steady_now()](const auto& test) {
    return test.second.result && now - test.second.ended_at > kResultLifetime;
  });
  const std::pair<std::string, std::string> pair = std::minmax(url, other_url);
  if (tests_.size() >= kMostTests && !tests_.contains(pair)) return std::vector<fabric::Measurement>();
  changed_.notify_one();
  return tests_[pair].result;
}

void LinkTester::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto next = [&] {
    return std::ranges::find_if(tests_, [](const auto& test) { return !test.second.is_started; });
  };
  while (changed_.wait(lock, stop, [&] { return next() != tests_.end(); })) {
    auto& [urls, entry] = *next();
    entry.is_started = true;
    http::Endpoint from = agent_;
    http::Endpoint to = agent_;
    std::tie(from.url, to.url) = urls;
    lock.unlock();
    const auto measured = kube::test_pair({from, kCallTimeout}, {to, kCallTimeout}, {}, 0s);
    lock.lock();
    entry.result = measured.value_or({});
    entry.ended_at = steady_now();
  }
}

}  // namespace whichrank::op
