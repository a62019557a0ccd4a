#pragma once

#include "lib/base/clock.h"
#include "lib/http/metrics.h"
#include "sidecar/snapshot.h"

namespace whichrank::sidecar {

bool has_active_rdma_port(const std::string& root = "");

// NCCL chose sockets for a job that spans pods, on a node with an active RDMA port.
bool has_fallen_back(const Digest& digest, bool has_rdma);

// The metrics of what the sidecar has concluded. Every label's value is a constant of ours, or a rule's.
class Exporter {
 public:
  explicit Exporter(http::Metrics& metrics);

  void show(const Snapshot& snapshot, SteadyTime now);

 private:
  void show_status(const judge::JobStatus& status, SteadyTime now);
  void show_output(const Digest& digest);
  void show_preflight(const PreflightReport& report);

  const bool has_rdma_ = has_active_rdma_port();
  PodReading shown_;
  http::GaugeSet diagnosis_;
  http::GaugeSet since_progress_;
  http::GaugeSet straggler_;
  http::GaugeSet transport_;
  http::GaugeSet checks_;
  http::GaugeSet check_seconds_;
  prometheus::Gauge& stalled_;
  prometheus::Gauge& alarm_;
  prometheus::Gauge& longest_pause_;
  prometheus::Gauge& socket_fallback_;
  prometheus::Counter& stalls_;
  prometheus::Counter& paused_;
  prometheus::Family<prometheus::Counter>& rdma_errors_;
};

}  // namespace whichrank::sidecar
