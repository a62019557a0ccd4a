#pragma once

#include <cstdint>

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
  std::uint64_t most_memory_bytes = 0;  // 0 for all that is free
  double burn_in_seconds = 0;
  double hang_seconds = 0;
  double start_seconds = 0;
  Settings settings;

  bool needs_contexts() const { return ipc || compute || memory || link_load || peer || rdma; }

  // Longer than a hang, so that a probe that can still speak reports its own.
  double step_seconds() const { return hang_seconds * 1.2 + 1; }
};

}  // namespace whichrank::probes
