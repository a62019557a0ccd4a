#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "lib/base/json.h"
#include "lib/http/client.h"
#include "lib/http/metrics.h"

namespace whichrank::op {

// Posts verdicts, in order, to a webhook that takes Slack's messages. The URL is a secret: no part of it is logged.
class Notifier {
 public:
  static constexpr std::size_t kMaxWaiting = 100;
  static constexpr int kAttempts = 5;

  // With an empty URL it does nothing. `interval` is the seconds between posts, which each retry doubles.
  // `destination` is the name of a team's webhook, for the log.
  Notifier(std::string url, http::Metrics& metrics, double interval = 1, const std::string& destination = "");

  // Never blocks: with too many waiting, the verdict is dropped and counted.
  void send(const Json& diagnosis_object);

 private:
  void work(const std::stop_token& stop);
  Result<> deliver(const std::string& body, const std::stop_token& stop) const;

  http::Metrics& metrics_;
  const double interval_;
  const std::string subject_;
  prometheus::Family<prometheus::Counter>* outcomes_ = nullptr;  // null without a URL
  std::optional<http::Client> client_;                           // empty without a valid one
  std::string origin_;
  std::string path_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::string> waiting_;
  std::jthread thread_;
};

}  // namespace whichrank::op
