#pragma once

#include <deque>
#include <memory>

#include "lib/judge/evidence.h"

// What a node's object and its agent have to say of one pod.
namespace whichrank::op {

struct DatedKernelLine {
  WallTime at;
  std::string text;
  std::map<std::string, int> owners;
};

// The agent's last report to this leader, which verdicts quote. No decision about the node rests on it.
struct LiveReport {
  SteadyTime at;
  std::vector<Finding> findings;
  std::vector<DatedKernelLine> kernel_log;
};

// Works out each pod's evidence once for each change of the node. Evidence that stays the same stays the same object,
// so that the pod's job is not judged anew.
class PodEvidenceCache {
 public:
  using Evidence = std::shared_ptr<const judge::NodeEvidence>;

  struct Sources {
    bool is_lost = false;
    std::optional<WallTime> rebooted_at;
    const LiveReport* report = nullptr;
  };

  // Call this whenever the sources have changed.
  void invalidate() { by_pod_.clear(); }
  Evidence get(const Sources& sources, const jobs::Pod& pod, const PodState& state);

 private:
  struct Entry {
    std::optional<WallTime> ended_at;
    Evidence evidence;
  };

  Evidence share(judge::NodeEvidence evidence);

  std::map<std::string, Entry> by_pod_;  // by UID
  std::deque<Evidence> recent_;
};

}  // namespace whichrank::op
