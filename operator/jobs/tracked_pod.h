#pragma once

#include <map>
#include <set>

#include "lib/judge/evidence.h"
#include "lib/protocol/sidecar_report.h"
#include "operator/publish/desired_state.h"
#include "operator/publish/write_slot.h"

namespace whichrank::op {

using protocol::SidecarReport;

// This leader's writes to one pod. They go with it from one attempt to the next.
struct PodWrites {
  WriteSlot marks;
  WriteSlot deadline;
  WriteSlot straggler;
  WriteSlot ranks;
  WriteSlot preflight;
  WriteSlot unwatched;
  WriteSlot watch_labels;
  std::shared_ptr<const Marks> wanted_marks;
  std::set<std::string> conditions;  // the types that it has had, or been sent
  std::string diagnosis;             // that stands for it, even if the object does not exist yet
};

// One pod of an attempt, with all that was heard from it. It is kept for a while after the pod has gone.
struct TrackedPod : judge::PodEvidence {
  std::optional<Peer> seen;       // by its preflight
  std::optional<WallTime> epoch;  // as its judge last said
  std::uint64_t digest_hash = 0;
  std::uint64_t preflight_hash = 0;  // of the annotation that `preflight` gives
  WallTime seen_holding_at;          // its GPUs, in an incident
  bool has_vanished = false;         // it went without being seen to end, so at some unknown time
  PodWrites writes;

  const PodState& state() const { return judge::state_in(*this, epoch); }
  bool is_left_behind() const { return judge::is_left_behind(*this, epoch); }

  bool shows_marks() const { return writes.wanted_marks && writes.wanted_marks->is_shown_by(*pod); }
  void set_report(SidecarReport latest);
};

using TrackedPods = std::map<std::string, TrackedPod>;  // by UID

// Keeps what a verdict or an annotation can use, and one copy for all pods whose reports are then equal.
class PreflightReports {
 public:
  void set(TrackedPod& tracked, PreflightReport report);
  void sweep();

 private:
  // By namespace, so that no tenant's report can stand for another's, and by hash.
  std::map<std::pair<std::string, std::uint64_t>, std::weak_ptr<const PreflightReport>> shared_;
};

}  // namespace whichrank::op
