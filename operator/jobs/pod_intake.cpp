#include "operator/jobs/pod_intake.h"

#include <algorithm>
#include <ranges>

#include "operator/publish/pod_writes.h"

namespace whichrank::op {

void PodIntake::pass_on(const jobs::Pod& pod, jobs::OptIn opt_in, const Now& now) {
  const bool is_watched = namespaces_.watches(opt_in, pod.state.kube_namespace);
  if (!is_watched && !pod.peer.finished && (pod.agent_label || pod.unreported_label)) {
    opted_out_[pod.uid].pod = pod;
  } else {
    opted_out_.erase(pod.uid);
  }
  if (!is_watched) return jobs_.forget(pod.uid);
  // A pod that had ended before anything watched it is history, and its failure is no news.
  const bool was_watched = pod.is_injected || pod.agent_label || jobs_.knows(pod.uid);
  if (pod.peer.finished && !was_watched) return;
  nodes_.pod_changed(pod, now);
  jobs_.pod_changed(pod, now);
}

void PodIntake::pod_changed(jobs::Pod pod, jobs::OptIn opt_in, const Now& now) {
  const auto earlier = dependents_.extract(pod.uid);
  // A pod's claims are deleted when it ends.
  pod.gpus = claims_.gpus_of(pod).value_or(earlier ? earlier.mapped().pod.gpus : pod.gpus);
  pass_on(pod, opt_in, now);
  if (opt_in != jobs::OptIn::if_namespace_has && pod.claims.empty()) return;
  Dependent& dependent = dependents_[pod.uid];
  dependent = {std::move(pod), opt_in};
}

void PodIntake::pod_deleted(const std::string& uid, const Now& now) {
  dependents_.erase(uid);
  opted_out_.erase(uid);
  jobs_.pod_deleted(uid, now);
}

void PodIntake::namespace_changed(const Json& object, const Now& now) {
  const std::string name = json_string(object, {"metadata", "name"});
  const auto has_opted_in = [&] { return namespaces_.watches(jobs::OptIn::if_namespace_has, name); };
  const bool had_opted_in = has_opted_in();
  namespaces_.changed(object);
  if (has_opted_in() == had_opted_in) return;

  std::vector<const Dependent*> affected;
  for (const Dependent& dependent : std::views::values(dependents_)) {
    if (dependent.pod.state.kube_namespace == name) affected.push_back(&dependent);
  }
  // Their order decides their attempts.
  std::ranges::stable_sort(affected, {}, [](const Dependent* dependent) { return dependent->pod.created; });
  for (const Dependent* dependent : affected) pass_on(dependent->pod, dependent->opt_in, now);
}

void PodIntake::claim_changed(const Json& object, const Now& now) {
  claims_.changed(object);
  const std::string name = json_string(object, {"metadata", "name"});
  for (auto& [pod, opt_in] : std::views::values(dependents_)) {
    if (std::ranges::count(pod.claims, name) == 0) continue;
    const double gpus = claims_.gpus_of(pod).value_or(pod.gpus);
    if (std::exchange(pod.gpus, gpus) != gpus) pass_on(pod, opt_in, now);
  }
}

void PodIntake::reconcile(const Now& now, Writes& writes) {
  for (auto& [pod, slot] : std::views::values(opted_out_)) {
    if (slot.is_due(0, false, now.steady)) slot.issue(removal_of_marks(pod), writes);
  }
}

}  // namespace whichrank::op
