#include "lib/judge/silent_peer.h"

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::judge {
namespace {

// The job's last move is known to within this, and its other ranks may queue calls for as long.
constexpr Seconds kLastMoveError = 2s;

}  // namespace

void name_silent_peer(Verdict& failure, PodSpan pods, std::optional<SteadyTime> last_move, Seconds heartbeat) {
  if (!failure.culprits.empty() || !last_move) return;
  std::vector<Culprit> silent;
  for (const PodView* view : pods) {
    const std::optional<SteadyTime> heard_at = view->evidence.heard_at;
    if (view->logged) continue;
    if (!view->is_silent) return;  // a pod that lost no peer could itself be the one
    if (heard_at < *last_move - heartbeat - kLastMoveError || heard_at > *last_move + kLastMoveError) return;
    if (!silent.empty() && silent.front().node != view->state->node) return;
    silent.push_back({.pod = view->state->pod, .node = view->state->node});
  }
  if (silent.empty()) return;

  std::ranges::sort(silent);
  const std::string node = silent.front().node;
  failure.summary = upper_first(to_text(silent.front())) +
                    " stopped reporting just as the job last moved, and its peers then failed.";
  failure.owner = Owner::node;
  failure.certainty = Certainty::likely;
  failure.next = "See whether node " + node + " is up and reachable, and whether it has rebooted.";
  failure.culprits = std::move(silent);
}

}  // namespace whichrank::judge
