#pragma once

#include "lib/kube/metrics.h"
#include "operator/job_book.h"

namespace whichrank::op {

// The operator's metrics about jobs.
class JobMetrics {
 public:
  explicit JobMetrics(kube::Metrics& metrics);

  Tallies tallies();
  void show(const JobBook::Census& census, const Now& now);

 private:
  prometheus::Family<prometheus::Counter>& verdicts_;
  prometheus::Counter& stalls_;
  prometheus::Counter& endings_;
  prometheus::Gauge& pods_;
  prometheus::Gauge& unreported_;
  kube::GaugeSet since_progress_;
  kube::GaugeSet stalled_;
  kube::GaugeSet alarm_;
  kube::GaugeSet longest_pause_;
  kube::GaugeSet straggler_;
};

}  // namespace whichrank::op
