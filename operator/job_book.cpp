#include "operator/job_book.h"

#include <algorithm>

#include "lib/jobs/peers.h"

namespace whichrank::op {

JobBook::JobBook(const diagnosis::Catalogue& catalogue, const JobPolicy& policy, const NodeBook& nodes, Tallies tallies)
    : around_{.catalogue = catalogue,
              .policy = policy,
              .add_node_facts = [&nodes](const jobs::Pod& pod, PodState& state) { nodes.add_facts(pod, state); },
              .is_node_lost = [&nodes](const std::string& node) { return nodes.is_lost(node); },
              .find_diagnosis = [this](const std::string& kube_namespace, const std::string& name) -> const Published* {
                const auto found = diagnoses_.find({kube_namespace, name});
                return found == diagnoses_.end() ? nullptr : &found->second.published;
              },
              .tallies = std::move(tallies)} {}

// The namespace is part of it, so no label can put a pod into another tenant's job.
std::string JobBook::key_of(const jobs::Pod& pod) {
  return pod.state.kube_namespace + "/" + pod.job.key + "#" + pod.job.attempt;
}

void JobBook::place(jobs::Pod pod) {
  Attempt*& attempt = attempt_of_[pod.uid];
  if (attempt != nullptr) return attempt->update(std::move(pod));
  std::list<Attempt>& attempts = jobs_[key_of(pod)];
  if (!attempts.empty()) attempts.back().adopt(around_);
  if (attempts.empty() || !attempts.back().admits(pod)) attempts.emplace_back(pod);
  attempt = &attempts.back();
  attempt->update(std::move(pod));
}

void JobBook::pod_changed(jobs::Pod pod) {
  if (open_) return place(std::move(pod));
  const std::string uid = pod.uid;
  unplaced_[uid] = std::move(pod);
}

void JobBook::pod_deleted(const std::string& uid, const Now& now) {
  unplaced_.erase(uid);
  if (const auto found = attempt_of_.find(uid); found != attempt_of_.end()) found->second->mark_gone(uid, now);
}

void JobBook::open() {
  if (std::exchange(open_, true)) return;
  std::vector<jobs::Pod*> pods;
  pods.reserve(unplaced_.size());
  for (auto& [uid, pod] : unplaced_) pods.push_back(&pod);
  std::stable_sort(pods.begin(), pods.end(), [](const auto* a, const auto* b) { return a->created < b->created; });
  for (jobs::Pod* pod : pods) place(std::move(*pod));
  unplaced_.clear();
}

void JobBook::diagnosis_changed(const Json& object) {
  const Json& metadata = json_at(object, {"metadata"});
  diagnoses_[{json_string(metadata, {"namespace"}), json_string(metadata, {"name"})}] = {json_string(metadata, {"uid"}),
                                                                                         published_from(object)};
}

void JobBook::diagnosis_deleted(const std::string& uid) {
  std::erase_if(diagnoses_, [&](const auto& entry) { return entry.second.uid == uid; });
}

Member* JobBook::find(const std::string& uid) {
  const auto found = attempt_of_.find(uid);
  return found == attempt_of_.end() ? nullptr : &found->second->members().at(uid);
}

PeerGroup JobBook::peers_of(const std::string& uid, const Peer& seen) {
  Member& self = *find(uid);
  self.seen = jobs::with_observations(self.pod.peer, seen);
  // A pod that replaces one of the job's joins the survivors, so all of its attempts count.
  std::vector<const Peer*> peers;
  if (const auto job = jobs_.find(key_of(self.pod)); job != jobs_.end()) {
    for (Attempt& attempt : job->second) {
      for (const auto& [other, member] : attempt.members()) {
        if (!member.pod.peer.finished) peers.push_back(member.seen ? &*member.seen : &member.pod.peer);
      }
    }
  }
  return {self.pod.state.kube_namespace, *self.seen, jobs::relevant_peers(*self.seen, peers)};
}

SidecarAdvice JobBook::hear(const std::string& uid, SidecarReport report, const Now& now) {
  return attempt_of_.at(uid)->hear(uid, std::move(report), now);
}

void JobBook::start_leading(const Now& now) {
  around_.leading_since = now.steady;
  for (auto& [key, attempts] : jobs_) {
    for (Attempt& attempt : attempts) {
      attempt.forget_plans();
      attempt.adopt(around_);
    }
  }
}

void JobBook::plan(const Now& now, Writes& writes) {
  for (auto& [key, attempts] : jobs_) {
    for (Attempt& attempt : attempts) {
      attempt.plan(around_, now, writes);
      for (auto& [uid, member] : attempt.members()) plan_pod_reports(member, around_.leading_since, now, writes);
    }
  }
  for (auto& [name, stored] : diagnoses_) {
    if (stored.published.expires > now.wall || std::exchange(stored.removing, true)) continue;
    writes.push_back({.verb = Write::Verb::remove,
                      .key = "diagnosis/" + name.first + "/" + name.second,
                      .path = kube::object_path(kDiagnosisApi, name.first, "diagnoses", name.second)});
  }
}

void JobBook::sweep(const Now& now) {
  for (auto& [key, attempts] : jobs_) {
    for (Attempt& attempt : attempts) {
      for (const std::string& uid : attempt.sweep(now)) attempt_of_.erase(uid);
    }
    attempts.remove_if([](Attempt& attempt) { return attempt.members().empty(); });
  }
  std::erase_if(jobs_, [](const auto& entry) { return entry.second.empty(); });
}

JobBook::Census JobBook::census() {
  Census census;
  for (const auto& [uid, attempt] : attempt_of_) {
    const Member& member = attempt->members().at(uid);
    if (member.pod.peer.finished) continue;
    ++census.pods;
    census.unreported += member.pod.unreported_label ? 1 : 0;
  }
  for (const auto& [key, attempts] : jobs_) {
    if (attempts.back().is_running()) census.running.push_back(&attempts.back());
  }
  return census;
}

}  // namespace whichrank::op
