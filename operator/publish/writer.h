#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "lib/base/token_bucket.h"
#include "lib/http/metrics.h"
#include "operator/publish/write.h"

namespace whichrank::op {

// Makes all of the operator's writes: by priority, within one budget, and again while the API server is away.
class Writer {
 public:
  Writer(const kube::Api& api, double per_second, http::Metrics& metrics);

  void submit(Writes writes);

  // For a replica that no longer leads.
  void clear();

 private:
  using Place = std::pair<Write::Priority, std::uint64_t>;

  void enqueue(Write write, std::uint64_t sequence);
  void work(const std::stop_token& stop);
  kube::Reply perform(const Write& write) const;

  const kube::Api api_;
  http::Metrics& metrics_;
  prometheus::Counter& written_;
  prometheus::Gauge& waiting_;
  const double interval_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  TokenBucket budget_;
  std::map<Place, Write> queue_;
  std::map<std::string, Place> queued_;
  std::set<std::string> in_flight_;
  std::uint64_t sequence_ = 0;
  std::uint64_t cleared_at_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace whichrank::op
