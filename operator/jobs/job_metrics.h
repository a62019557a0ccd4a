#pragma once

#include "lib/http/metrics.h"
#include "operator/jobs/job_tracker.h"

namespace whichrank::op {

// The operator's metrics about jobs.
class JobMetrics {
 public:
  explicit JobMetrics(http::Metrics& metrics);

  JobCounters counters();
  void show(const JobTracker::Inventory& inventory, const Now& now);

 private:
  http::Metrics& metrics_;
  prometheus::Family<prometheus::Counter>& verdicts_;
  prometheus::Counter& stalls_;
  prometheus::Counter& endings_;
  prometheus::Counter& diagnoses_;
  prometheus::Counter& delays_;
  prometheus::Family<prometheus::Counter>& losses_;
  prometheus::Gauge& pods_;
  prometheus::Gauge& unreported_;
  http::GaugeSet state_;
  http::GaugeSet since_progress_;
  http::GaugeSet stalled_;
  http::GaugeSet alarm_;
  http::GaugeSet longest_pause_;
  http::GaugeSet straggler_;
  http::GaugeSet time_;
};

}  // namespace whichrank::op
