#include "lib/checks/peers.h"

#include "lib/checks/finding_builder.h"

namespace whichrank::checks {

bool is_current_peer(const Peer& self, const Peer& other) {
  const bool is_self =
      self.uid.empty() || other.uid.empty() ? !self.pod.empty() && self.pod == other.pod : self.uid == other.uid;
  const bool other_attempt = !self.attempt.empty() && !other.attempt.empty() && self.attempt != other.attempt;
  return !is_self && !other.finished && !other_attempt;
}

Finding without_peers(const Inputs& inputs) {
  if (inputs.peers_error.empty()) return skipped("No other pod of the job is known.");
  return {.status = Status::unknown,
          .summary = fmt::format("The job's other pods could not be listed: {}.", inputs.peers_error),
          .next = "See that this pod can reach the whichrank operator or list pods, or pass `--peers FILE`."};
}

}  // namespace whichrank::checks
