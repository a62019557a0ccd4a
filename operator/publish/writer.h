#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "lib/base/token_bucket.h"
#include "lib/http/metrics.h"
#include "operator/publish/backoff.h"
#include "operator/publish/write.h"

namespace whichrank::op {

// These outlive a term as leader.
struct WriterMetrics {
  explicit WriterMetrics(http::Metrics& metrics);

  http::Metrics& all;
  prometheus::Counter& accepted;
  prometheus::Counter& refused;
  prometheus::Gauge& waiting;
};

// Makes all of a leader's writes: by priority, within one budget, and with a back-off for each key that fails.
class Writer {
 public:
  // How often a write is tried that is refused, and whose result nobody reads.
  static constexpr int kMostTries = 10;

  // `leads` is asked before each write. Once it has said no, nothing more is written.
  Writer(const kube::Api& api, double per_second, std::function<bool()> leads, WriterMetrics& metrics);
  ~Writer();

  // Each is tried until the API server accepts or refuses it, and then gets its result.
  void submit(Writes writes);
  // Waits for its turn, and tries once. While its key backs off, the last failure is returned at once.
  kube::Reply write(Write write);
  // Drops what is queued, and hangs up on what is under way.
  void stop();

 private:
  using QueueKey = std::pair<Write::Priority, std::uint64_t>;
  struct Queued {
    Write write;
    std::optional<std::promise<kube::Reply>> caller;
    SteadyTime not_before;
    int refusals = 0;
  };
  struct Failure {
    Backoff backoff;
    kube::Reply reply;
  };
  using Queue = std::map<QueueKey, Queued>;

  void enqueue(Queued queued);
  Queued take(Queue::iterator entry);
  Queue::iterator next_due();
  void work();
  kube::Reply perform(const Write& write) const;
  void finish(Queued queued, kube::Reply reply);

  std::stop_source stop_;
  const kube::Api api_;
  const std::function<bool()> leads_;
  WriterMetrics& metrics_;
  const Seconds interval_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  TokenBucket budget_;
  Queue queue_;
  std::map<std::string, QueueKey> queued_;  // these three by Write::key
  std::set<std::string> in_flight_;
  std::map<std::string, Failure> failures_;
  std::uint64_t sequence_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace whichrank::op
