#pragma once

#include "sidecar/snapshot.h"

namespace whichrank::sidecar {

// Says when a snapshot should be printed and sent without waiting for the next heartbeat.
class Announcer {
 public:
  // Returns true if this one should.
  bool is_due(const Snapshot& snapshot, SteadyTime now);

  // When a change that is settling will be due.
  std::optional<SteadyTime> due_at() const { return due_at_; }

 private:
  // What others hear of at once, when it changes.
  struct Headline {
    std::string verdict;
    std::optional<VerdictKind> kind;
    std::string straggler;
    std::size_t errors = 0;  // of a failing pod
    std::size_t ras_reports = 0;
    std::uint64_t dumps_version = 0;
    bool is_failing = false;
    bool has_preflight = false;
    bool sees_output = false;
    bool has_moved = false;
    bool operator==(const Headline&) const = default;
  };
  static Headline headline_of(const Snapshot& snapshot);

  Headline last_reported_;
  std::uint64_t urgent_changes_ = 0;
  std::optional<SteadyTime> due_at_;
};

}  // namespace whichrank::sidecar
