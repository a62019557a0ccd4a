#pragma once

#include <future>
#include <stop_token>

#include "lib/http/metrics.h"
#include "lib/model/digest.h"

namespace whichrank::sidecar {

// Asks NCCL's RAS for its report on the whole job, in the background. Asking has crashed healthy jobs.
class Ras {
 public:
  // An empty address is never asked.
  Ras(std::string address, http::Metrics& metrics);
  ~Ras() { stop_.request_stop(); }

  // `patience` is the seconds that RAS waits for a silent rank. Does nothing while a question is open.
  void ask(int patience);
  bool is_asking() const { return answer_.valid(); }

  // The answer, once; an empty digest if there was none.
  std::optional<Digest> take();

 private:
  const std::string address_;
  http::Metrics& metrics_;
  prometheus::Counter& asked_;
  std::stop_source stop_;
  std::future<Result<std::string>> answer_;
};

// Every process gives the same report, so only the job's first few pods ask.
bool is_among_first_pods(int count);

}  // namespace whichrank::sidecar
