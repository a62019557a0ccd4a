#pragma once

#include <future>
#include <stop_token>

#include "lib/http/metrics.h"
#include "lib/model/digest.h"

namespace whichrank::sidecar {

// Asks NCCL's RAS for its report on the whole job, in the background. Asking has crashed healthy jobs.
class Ras {
 public:
  // An empty address is never asked. Every process gives the same report, so only a job's first `asking_pods` ask.
  // A pod without an index counts as the first, unless an operator is there to give it a place.
  Ras(std::string address, int asking_pods, bool guided, http::Metrics& metrics);
  ~Ras() { stop_.request_stop(); }

  // `patience` is the seconds that RAS waits for a silent rank. Does nothing while a question is open.
  void ask(int patience);
  void set_place(std::optional<int> place) { place_ = place.value_or(asking_pods_); }
  bool is_asking() const { return answer_.valid(); }

  // The answer, once; an empty digest if there was none.
  std::optional<Digest> take();

 private:
  const std::string address_;
  const int asking_pods_;
  const std::optional<int> index_;
  int place_;
  http::Metrics& metrics_;
  prometheus::Counter& asked_;
  std::stop_source stop_;
  std::future<Result<std::string>> answer_;
};

}  // namespace whichrank::sidecar
