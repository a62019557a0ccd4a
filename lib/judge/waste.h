#pragma once

#include "lib/judge/pod_views.h"

// A job that neither hangs nor has failed, and holds its GPUs for nothing: GpusIdle and LossNaN.
namespace whichrank::judge {

struct Waste {
  std::string_view reason;
  std::vector<const PodView*> pods;  // those whose GPUs it concerns, by name
  bool is_whole = false;             // no other pod of the job does useful work
  WallTime began;
  WallTime not_before;  // it may have begun before its watcher did, but not before this
};

bool is_waste(const Verdict& verdict);

double gpus_of(const Waste& waste);
std::vector<Culprit> culprits_of(const Waste& waste);
void sort_by_name(std::vector<const PodView*>& pods);
// "pod llm-0", "pods llm-0 and llm-1", "pods llm-0 and 7 more"
std::string name_pods(const Waste& waste);
// "under 0.1 GPU-hours", "over 30 GPU-hours". It has one digit, so that a verdict is seldom reworded.
std::string gpu_hours_text(double gpus, Seconds held_for);

// The running pods that the verdict names, or all of them if it names none.
std::vector<const PodView*> pods_named_by(const Verdict& verdict, PodSpan pods);

}  // namespace whichrank::judge
