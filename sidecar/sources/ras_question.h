#pragma once

#include "lib/http/metrics.h"
#include "lib/monitor/source.h"
#include "sidecar/options.h"
#include "sidecar/snapshot.h"

namespace whichrank::sidecar {

// Decides when RAS is asked, which has crashed healthy jobs: once after a fatal timeout or, if allowed, at an alarm.
class RasQuestion {
 public:
  RasQuestion(const Options& options, std::function<void()> on_answer, http::Metrics& metrics);

  // Every process gives the same report, so only a job's first pods ask. This counts for a pod without an index.
  void set_pod_order(std::optional<int> pod_order) { pod_order_ = pod_order; }

  // `called_at` is when the pod's ranks last called NCCL.
  void step(const Snapshot& snapshot, std::optional<SteadyTime> called_at, SteadyTime now);

  // Null unless RAS has answered about the job's present trouble.
  const std::shared_ptr<const Digest>& report() const { return report_; }

 private:
  struct Asked {
    SteadyTime at;
    std::int64_t epoch = 0;
    bool is_for_alarm = false;
  };

  void take_answer(Result<Digest> answer);

  const Options& options_;
  const std::optional<int> pod_index_;
  std::optional<int> pod_order_;
  http::Metrics& metrics_;
  prometheus::Counter& requests_;
  std::optional<Asked> asked_;
  std::shared_ptr<const Digest> report_;
  Source<Result<Digest>> source_;
};

}  // namespace whichrank::sidecar
