#pragma once

#include <cstdint>

#include "lib/base/clock.h"
#include "lib/model/pod_facts.h"

namespace whichrank::probes {

// What the probes are to do.
struct Plan {
  bool ipc = false;
  bool compute = false;
  bool memory = false;
  bool health = false;
  bool links = false;  // find out which GPUs NVLink joins
  bool link_load = false;
  bool peer = false;
  bool rdma = false;
  bool switch_transfers = false;        // the transfers that settle ACS, even without `peer` or `rdma`
  std::uint64_t most_memory_bytes = 0;  // 0 for all that is free
  Seconds burn_in{};
  Seconds hang_timeout{};
  Seconds start_timeout{};
  Settings settings;

  bool needs_contexts() const { return ipc || compute || memory || link_load || peer || rdma || switch_transfers; }

  // Longer than a hang, so that a probe that can still speak reports its own.
  Seconds step_timeout() const { return hang_timeout * 1.2 + 1s; }
};

}  // namespace whichrank::probes
