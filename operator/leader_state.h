#pragma once

#include "lib/kube/lease.h"
#include "operator/cluster_state.h"
#include "operator/nodes/node_actions.h"
#include "operator/publish/writer.h"

namespace whichrank::op {

// One term as leader. It is built on winning the Lease and destroyed on losing it, and only it can write. While it
// lives the trackers lead, and with it they forget all that they had decided and not seen stored.
class LeaderState {
 public:
  struct Metrics {
    explicit Metrics(http::Metrics& metrics) : writer(metrics), nodes(metrics) {}

    WriterMetrics writer;
    NodeActionMetrics nodes;
  };

  // Both take the lock of `state`.
  LeaderState(const kube::Api& api, const Settings& settings, const kube::Lease& lease, std::uint64_t term,
              ClusterState& state, Metrics& metrics);
  ~LeaderState();

  std::uint64_t term() const { return term_; }
  void submit(Writes writes) { writer_.submit(std::move(writes)); }

 private:
  void act_on_nodes(const kube::Api& api, const std::stop_token& stop);

  const Settings& settings_;
  const std::uint64_t term_;
  ClusterState& state_;
  Metrics& metrics_;
  Writer writer_;
  std::jthread node_actions_;
};

}  // namespace whichrank::op
