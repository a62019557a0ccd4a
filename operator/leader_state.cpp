#include "operator/leader_state.h"

#include "lib/base/daemon.h"

namespace whichrank::op {
namespace {

constexpr Seconds kNodeActionInterval = 2s;

}  // namespace

LeaderState::LeaderState(const kube::Api& api, const Settings& settings, const kube::Lease& lease, std::uint64_t term,
                         ClusterState& state, Metrics& metrics)
    : settings_(settings),
      term_(term),
      state_(state),
      metrics_(metrics),
      writer_(api, settings.writes_per_second, [&lease, term] { return lease.term() == term; }, metrics.writer) {
  log("this replica leads");
  const std::lock_guard lock(state_.mutex);
  state_.nodes.follow();
  state_.jobs.start_leading(both_clocks());
  state_.is_leading = true;
  node_actions_ = std::jthread([this, api](const std::stop_token& stop) { act_on_nodes(api.until(stop), stop); });
}

LeaderState::~LeaderState() {
  log("this replica no longer leads");
  state_.is_leading = false;
  node_actions_.request_stop();
  writer_.stop();
  node_actions_.join();
  const std::lock_guard lock(state_.mutex);
  state_.nodes.follow();
  state_.jobs.stop_leading();
}

void LeaderState::act_on_nodes(const kube::Api& api, const std::stop_token& stop) {
  NodeActions actions(api, writer_, settings_, metrics_.nodes);
  while (sleep_for(kNodeActionInterval, stop)) {
    std::unique_lock lock(state_.mutex);
    const std::vector<NodeView> nodes = state_.nodes.views();
    const std::size_t budget = state_.nodes.budget();
    lock.unlock();
    const Result<> done = actions.step(nodes, budget);
    if (!done && !stop.stop_requested()) metrics_.writer.all.error("node", done.error().message);
  }
}

}  // namespace whichrank::op
