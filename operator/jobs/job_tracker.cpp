#include "operator/jobs/job_tracker.h"

#include <algorithm>

#include "lib/jobs/peers.h"

namespace whichrank::op {

JobTracker::JobTracker(const diagnosis::Catalogue& catalogue, const JobPolicy& policy, const NodeTracker& nodes,
                       JobCounters counters)
    : context_{
          .catalogue = catalogue,
          .policy = policy,
          .add_node_facts = [&nodes](const jobs::Pod& pod, PodState& state) { nodes.add_facts(pod, state); },
          .is_node_lost = [&nodes](const std::string& node) { return nodes.is_lost(node); },
          .find_diagnosis = [this](const std::string& kube_namespace, const std::string& name) -> const Published* {
            const auto found = diagnoses_.find({kube_namespace, name});
            return found == diagnoses_.end() ? nullptr : &found->second.published;
          },
          .counters = std::move(counters)} {}

// The namespace is part of it, so no label can put a pod into another tenant's job.
std::string JobTracker::key_of(const jobs::Pod& pod) {
  return pod.state.kube_namespace + "/" + pod.job.key + "#" + pod.job.attempt;
}

void JobTracker::place(jobs::Pod pod) {
  Attempt*& attempt = attempt_of_[pod.uid];
  if (attempt != nullptr) return attempt->update(std::move(pod));
  std::list<Attempt>& attempts = jobs_[key_of(pod)];
  if (!attempts.empty()) attempts.back().adopt(context_);
  if (attempts.empty() || !attempts.back().admits(pod)) attempts.emplace_back(pod);
  attempt = &attempts.back();
  attempt->update(std::move(pod));
}

void JobTracker::pod_changed(jobs::Pod pod) {
  if (open_) return place(std::move(pod));
  const std::string uid = pod.uid;
  unplaced_[uid] = std::move(pod);
}

void JobTracker::pod_deleted(const std::string& uid, const Now& now) {
  unplaced_.erase(uid);
  if (const auto found = attempt_of_.find(uid); found != attempt_of_.end()) found->second->mark_gone(uid, now);
}

void JobTracker::open() {
  if (std::exchange(open_, true)) return;
  std::vector<jobs::Pod*> pods;
  pods.reserve(unplaced_.size());
  for (auto& [uid, pod] : unplaced_) pods.push_back(&pod);
  std::stable_sort(pods.begin(), pods.end(), [](const auto* a, const auto* b) { return a->created < b->created; });
  for (jobs::Pod* pod : pods) place(std::move(*pod));
  unplaced_.clear();
}

void JobTracker::diagnosis_changed(const Json& object) {
  const Json& metadata = json_at(object, {"metadata"});
  diagnoses_[{json_string(metadata, {"namespace"}), json_string(metadata, {"name"})}] = {json_string(metadata, {"uid"}),
                                                                                         published_from(object)};
}

void JobTracker::diagnosis_deleted(const std::string& uid) {
  std::erase_if(diagnoses_, [&](const auto& entry) { return entry.second.uid == uid; });
}

TrackedPod* JobTracker::find(const std::string& uid) {
  const auto found = attempt_of_.find(uid);
  return found == attempt_of_.end() ? nullptr : &found->second->pods().at(uid);
}

PeerGroup JobTracker::peers_of(const std::string& uid, const Peer& seen) {
  TrackedPod& self = *find(uid);
  self.seen = jobs::with_observations(self.pod.peer, seen);
  // A pod that replaces one of the job's joins the survivors, so all of its attempts count.
  std::vector<const Peer*> peers;
  if (const auto job = jobs_.find(key_of(self.pod)); job != jobs_.end()) {
    for (Attempt& attempt : job->second) {
      for (const auto& [other, tracked] : attempt.pods()) {
        if (!tracked.pod.peer.finished) peers.push_back(tracked.seen ? &*tracked.seen : &tracked.pod.peer);
      }
    }
  }
  return {self.pod.state.kube_namespace, *self.seen, jobs::relevant_peers(*self.seen, peers)};
}

SidecarAdvice JobTracker::on_report(const std::string& uid, SidecarReport report, const Now& now) {
  return attempt_of_.at(uid)->on_report(uid, std::move(report), now);
}

void JobTracker::start_leading(const Now& now) {
  context_.leading_since = now.steady;
  for (auto& [key, attempts] : jobs_) {
    for (Attempt& attempt : attempts) {
      attempt.forget_plans();
      attempt.adopt(context_);
    }
  }
}

void JobTracker::reconcile(const Now& now, Writes& writes) {
  for (auto& [key, attempts] : jobs_) {
    for (Attempt& attempt : attempts) {
      attempt.reconcile(context_, now, writes);
      for (auto& [uid, tracked] : attempt.pods()) plan_pod_reports(tracked, context_.leading_since, now, writes);
    }
  }
  for (auto& [name, stored] : diagnoses_) {
    if (stored.published.expires > now.wall || std::exchange(stored.removing, true)) continue;
    writes.push_back({.verb = Write::Verb::remove,
                      .key = "diagnosis/" + name.first + "/" + name.second,
                      .path = kube::object_path(kDiagnosisApi, name.first, "diagnoses", name.second)});
  }
}

void JobTracker::sweep(const Now& now) {
  for (auto& [key, attempts] : jobs_) {
    for (Attempt& attempt : attempts) {
      for (const std::string& uid : attempt.sweep(now)) attempt_of_.erase(uid);
    }
    attempts.remove_if([](Attempt& attempt) { return attempt.pods().empty(); });
  }
  std::erase_if(jobs_, [](const auto& entry) { return entry.second.empty(); });
}

JobTracker::Inventory JobTracker::inventory() {
  Inventory inventory;
  for (const auto& [uid, attempt] : attempt_of_) {
    const TrackedPod& tracked = attempt->pods().at(uid);
    if (tracked.pod.peer.finished) continue;
    ++inventory.pods;
    inventory.unreported += tracked.pod.unreported_label ? 1 : 0;
  }
  for (const auto& [key, attempts] : jobs_) {
    if (attempts.back().is_running()) inventory.running.push_back(&attempts.back());
  }
  return inventory;
}

}  // namespace whichrank::op
