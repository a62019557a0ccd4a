#pragma once

#include "lib/kube/metrics.h"
#include "sidecar/snapshot.h"
#include "sidecar/watch.h"

namespace whichrank::sidecar {

// NCCL chose sockets for a job that spans pods, on a node with an active RDMA port.
bool has_fallen_back(const Digest& digest, bool has_rdma);

// The metrics of what the sidecar has concluded. Every label's value is a constant of ours, or a rule's.
class Exporter {
 public:
  explicit Exporter(kube::Metrics& metrics);

  void show(const Snapshot& snapshot, const Watch& watch);
  void show_progress(const Watch& watch, double now);

 private:
  void show_transport(const Digest& digest, bool has_rdma);

  kube::GaugeSet diagnosis_;
  kube::GaugeSet since_progress_;
  kube::GaugeSet straggler_;
  kube::GaugeSet transport_;
  kube::GaugeSet checks_;
  kube::GaugeSet check_seconds_;
  prometheus::Gauge& stalled_;
  prometheus::Gauge& alarm_;
  prometheus::Gauge& longest_pause_;
  prometheus::Gauge& socket_fallback_;
  prometheus::Counter& stalls_;
  prometheus::Counter& paused_;
  prometheus::Family<prometheus::Counter>& rdma_errors_;
};

}  // namespace whichrank::sidecar
