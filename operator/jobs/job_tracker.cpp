#include "operator/jobs/job_tracker.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "lib/jobs/attempts.h"
#include "lib/jobs/peers.h"

namespace whichrank::op {
namespace {

using judge::Phase;

// The namespace is part of it, so no label can put a pod into another tenant's job.
std::string key_of(const jobs::Pod& pod) { return pod.state.kube_namespace + "/" + pod.job.key; }

std::string stored_key(const jobs::Pod& pod, const std::string& unit) {
  return pod.state.kube_namespace + "/" + jobs::job_key(pod, unit);
}

std::optional<SteadyTime> last_move_of(const std::list<Attempt>& attempts) {
  std::optional<SteadyTime> last;
  for (const Attempt& attempt : attempts) last = std::max(last, attempt.status().last_move);
  return last;
}

bool reveals_gang(const TrackedPod& tracked) {
  const jobs::Pod& pod = *tracked.pod;
  return tracked.report && jobs::unit_of(pod, true) != jobs::unit_of(pod, false) &&
         jobs::shows_ranks_in_other_pods(*tracked.report->digest, pod.gpus);
}

}  // namespace

JobTracker::JobTracker(const diagnosis::Catalogue& catalogue, const JobPolicy& policy, const NodeTracker& nodes,
                       JobCounters counters, double writes_per_second)
    : diagnoses_(policy.diagnosis_lifetime, writes_per_second, counters.loss),
      teams_(policy.teams),
      writes_per_second_(writes_per_second),
      context_{.catalogue = catalogue,
               .policy = policy,
               .teams = teams_,
               .diagnoses = diagnoses_,
               .nodes = nodes,
               .refusals = refusals_,
               .stop_notices = stop_notices_,
               .recording_budget = recording_budget_,
               .counters = std::move(counters)} {}

Attempt& JobTracker::place(TrackedPod tracked, const Epochs& epochs) {
  const jobs::Pod& pod = *tracked.pod;
  Job& job = jobs_[key_of(pod)];
  const std::string unit = jobs::unit_of(pod, job.spans_pods);
  Attempts& attempts = job.units[unit];

  // A controller may still create a pod for an attempt that it has given up.
  const auto same_count = std::find_if(attempts.rbegin(), attempts.rend(), [&](const Attempt& attempt) {
    return attempt.job().attempt == pod.job.attempt;
  });
  Attempt* attempt = same_count != attempts.rend() && same_count->admits(pod) ? &*same_count : nullptr;
  if (attempt == nullptr) {
    const auto stored = epochs.find(stored_key(pod, unit));
    judge::JobMemory memory{.epoch = stored == epochs.end() ? std::nullopt : stored->second};
    if (!attempts.empty()) memory.longest_pause = attempts.back().status().memory.longest_pause;
    attempt = &attempts.emplace_back(context_, pod, jobs::job_key(pod, unit), std::move(memory));
  }
  places_[pod.uid] = {.job = &job, .attempt = attempt};
  attempt->add(std::move(tracked));
  return *attempt;
}

void JobTracker::pod_changed(jobs::Pod pod, const Now& /*now*/) {
  const std::string uid = pod.uid;
  if (!open_) {
    unplaced_[uid] = std::move(pod);
    return;
  }
  if (!places_.contains(uid)) {
    TrackedPod added;
    added.see(pod);
    place(std::move(added), {});
  }
  const Place& at = places_.at(uid);
  const TrackedPod& tracked = at.attempt->pods().at(uid);
  at.job->needs_regrouping |= jobs::unit_of(pod, at.job->spans_pods) != jobs::unit_of(*tracked.pod, at.job->spans_pods);
  at.attempt->update(std::move(pod));
  at.job->needs_regrouping |= !at.job->spans_pods && reveals_gang(tracked);
}

void JobTracker::pod_deleted(const std::string& uid, const Now& now) {
  unplaced_.erase(uid);
  TrackedPod* tracked = find(uid);
  if (tracked == nullptr) return;
  tracked->has_vanished = !tracked->pod->peer.finished;
  tracked->see_gone(now);
}

void JobTracker::forget(const std::string& uid) {
  unplaced_.erase(uid);
  const auto place = places_.extract(uid);
  if (!place) return;
  Attempt& attempt = *place.mapped().attempt;
  const WatchedDiagnosis* diagnosis = diagnoses_.find(attempt.kube_namespace(), attempt.diagnosis());
  if (attempt.pods().size() == 1 && diagnosis != nullptr && diagnosis->published.incident) {
    jobs::IncidentRecord incident = *diagnosis->published.incident;
    if (incident.how.empty() && incident.count == 1) {
      incident.how = "opted-out";
      diagnoses_.amend(DiagnosisHeader(diagnosis->header), std::move(incident));
    }
  }
  attempt.pods().erase(uid);
  drop_empty_attempts(*place.mapped().job);
}

void JobTracker::drop_empty_attempts(Job& job) {
  for (Attempts& attempts : std::views::values(job.units))
    attempts.remove_if([](const Attempt& attempt) { return attempt.pods().empty(); });
  std::erase_if(job.units, [](const auto& unit) { return unit.second.empty(); });
}

void JobTracker::refusal_changed(const Json& event) {
  refusals_.see(event);
  Json& keys = refusal_keys_[json_string(event, {"metadata", "uid"})];
  keys["involvedObject"] = json_at(event, {"involvedObject"});
  for (const char* field : {"namespace", "name"}) keys["metadata"][field] = json_string(event, {"metadata", field});
}

void JobTracker::refusal_deleted(const std::string& uid) {
  if (const auto keys = refusal_keys_.extract(uid)) refusals_.forget(keys.mapped());
}

void JobTracker::open(const Now& now) {
  if (open_) return;
  open_ = true;
  std::vector<jobs::Pod*> pods;
  pods.reserve(unplaced_.size());
  for (jobs::Pod& pod : std::views::values(unplaced_)) pods.push_back(&pod);
  std::ranges::stable_sort(pods, {}, &jobs::Pod::created);
  for (jobs::Pod* pod : pods) pod_changed(std::move(*pod), now);
  unplaced_.clear();
}

TrackedPod* JobTracker::find(const std::string& uid) {
  const auto found = places_.find(uid);
  return found == places_.end() ? nullptr : &found->second.attempt->pods().at(uid);
}

PeerGroup JobTracker::peers_of(const std::string& uid, const Peer& seen) {
  TrackedPod& self = *find(uid);
  self.seen = jobs::with_observations(self.pod->peer, seen);
  // A pod that replaces one of the job's joins the survivors, so all of its attempts count.
  std::vector<const Peer*> peers;
  for (const Attempts& attempts : std::views::values(places_.at(uid).job->units)) {
    for (const Attempt& attempt : attempts) {
      for (const TrackedPod& tracked : std::views::values(attempt.pods())) {
        if (!tracked.pod->peer.finished) peers.push_back(tracked.seen ? &*tracked.seen : &tracked.pod->peer);
      }
    }
  }
  return {self.pod->state.kube_namespace, *self.seen, jobs::relevant_peers(*self.seen, peers)};
}

std::vector<std::string> JobTracker::nodes_of_neighbours(const std::string& uid) const {
  constexpr std::size_t kNeighbours = 8;
  const TrackedPods& pods = places_.at(uid).attempt->pods();
  std::vector<std::string> nodes;
  for (auto pod = pods.find(uid); nodes.size() + 1 < std::min(pods.size(), kNeighbours);) {
    if (++pod == pods.end()) pod = pods.begin();
    nodes.push_back(pod->second.pod->state.node);
  }
  return nodes;
}

SidecarAdvice JobTracker::on_report(const std::string& uid, SidecarReport report, const Now& now) {
  const Place& at = places_.at(uid);
  const SidecarAdvice advice = at.attempt->on_report(uid, std::move(report), now);
  at.job->needs_regrouping |= !at.job->spans_pods && reveals_gang(at.attempt->pods().at(uid));
  return advice;
}

void JobTracker::regroup(Job& job, const Epochs& epochs) {
  std::vector<TrackedPod> pods;
  // Pods that seemed independent may each have a Diagnosis by now, of which their gang keeps one.
  std::set<std::pair<std::string, std::string>> superseded;
  for (Attempts& attempts : std::views::values(job.units)) {
    for (Attempt& attempt : attempts) {
      if (job.needs_regrouping) superseded.emplace(attempt.kube_namespace(), attempt.diagnosis());
      for (TrackedPod& tracked : std::views::values(attempt.pods())) {
        // An earlier leader's Diagnosis of the whole job shows that it found a gang.
        job.spans_pods |= reveals_gang(tracked) || epochs.contains(stored_key(*tracked.pod, ""));
        pods.push_back(std::move(tracked));
      }
    }
  }
  job.units.clear();
  job.needs_regrouping = false;
  std::ranges::stable_sort(pods, {}, [](const TrackedPod& tracked) { return tracked.pod->created; });
  for (TrackedPod& tracked : pods) place(std::move(tracked), epochs);
  std::string heir;
  for (Attempts& attempts : std::views::values(job.units)) {
    for (Attempt& attempt : attempts) {
      attempt.adopt();
      if (heir.empty()) heir = attempt.diagnosis();
      superseded.erase({attempt.kube_namespace(), attempt.diagnosis()});
    }
  }
  for (const auto& [kube_namespace, name] : superseded) diagnoses_.want_removed(kube_namespace, name, heir);
}

void JobTracker::start_leading(const Now& now) {
  context_.leading_since = now.steady;
  stop_leading();  // what the watches have shown since may change the attempts
}

void JobTracker::stop_leading() {
  diagnoses_.forget_wanted();
  for (const auto& [uid, at] : places_) at.attempt->pods().at(uid).writes = {};
  const Epochs epochs = diagnoses_.epochs();
  for (Job& job : std::views::values(jobs_)) {
    job.needs_regrouping = false;  // what this replica last knew of their Diagnoses may be out of date
    regroup(job, epochs);
  }
}

// One job's odd evidence must not keep the others from their verdicts.
bool JobTracker::succeeds(const Attempt& attempt, const std::function<void()>& step) const {
  try {
    step();
    return true;
  } catch (const std::exception& error) {
    context_.counters.error(attempt.kube_namespace() + "/" + attempt.job().name + ": " + error.what());
    return false;
  }
}

// Survivors join the replacement pods once the job has moved with them.
void JobTracker::hand_over(Attempts& attempts, const Now& now) {
  Attempt& newest = attempts.back();
  if (attempts.size() == 1 || newest.status().phase != Phase::running || !newest.is_running()) return;
  if (last_move_of(attempts) < now.to_steady(newest.created()) + judge::kFlushMargin) return;
  for (Attempt& attempt : attempts) {
    if (&attempt == &newest || attempt.status().phase != Phase::running) continue;
    for (const std::string& uid : attempt.hand_over(newest)) places_.at(uid).attempt = &newest;
  }
}

void JobTracker::gather(Attempts& attempts, const Now& now) {
  judge::Siblings siblings{.last_move = last_move_of(attempts)};
  const bool newest_runs = attempts.back().is_running();
  for (Attempt& attempt : attempts) {
    const bool is_newest = &attempt == &attempts.back();
    siblings.is_replaced = !is_newest && newest_runs;
    if (succeeds(attempt, [&] { attempt.gather(siblings, now); })) round_.push_back(&attempt);
    if (is_newest) break;
    for (const TrackedPod& tracked : std::views::values(attempt.pods())) {
      // A pod that was drained or rolled may explain its peers' errors.
      if (tracked.is_running() || tracked.pod->deleting) siblings.pods.push_back(tracked.pod);
    }
  }
}

void JobTracker::gather(const Now& now) {
  round_.clear();
  for (Job& job : std::views::values(jobs_)) {
    if (job.needs_regrouping) regroup(job, diagnoses_.epochs());
    for (Attempts& attempts : std::views::values(job.units)) gather(attempts, now);
  }
  const auto with_map = std::ranges::count_if(round_, [](const Attempt* attempt) { return !attempt->is_idle(); });
  context_.map_refresh_period = map_refresh_period(with_map, writes_per_second_);
}

void JobTracker::judge() {
  std::erase_if(round_, [&](Attempt* attempt) { return !succeeds(*attempt, [&] { attempt->judge(); }); });
}

void JobTracker::publish(const Now& now, Writes& writes) {
  for (Attempt* attempt : std::exchange(round_, {})) succeeds(*attempt, [&] { attempt->publish(writes); });
  for (Job& job : std::views::values(jobs_)) {
    for (Attempts& attempts : std::views::values(job.units)) hand_over(attempts, now);
  }
  diagnoses_.reconcile(now, writes);
  teams_.report_refusals(now.steady, writes);
}

void JobTracker::reconcile(const Now& now, Writes& writes) {
  gather(now);
  judge();
  publish(now, writes);
}

void JobTracker::sweep(const Now& now) {
  preflights_.sweep();
  for (Job& job : std::views::values(jobs_)) {
    for (Attempts& attempts : std::views::values(job.units)) {
      const bool job_runs = attempts.back().is_running();
      for (Attempt& attempt : attempts) {
        for (const std::string& uid : attempt.sweep(job_runs, now)) places_.erase(uid);
      }
    }
    drop_empty_attempts(job);
  }
  std::erase_if(jobs_, [](const auto& job) { return job.second.units.empty(); });
}

JobTracker::Inventory JobTracker::inventory() const {
  Inventory inventory;
  for (const auto& [uid, at] : places_) {
    const jobs::Pod& pod = *at.attempt->pods().at(uid).pod;
    if (pod.peer.finished) continue;
    ++inventory.pods;
    inventory.unreported += pod.unreported_label ? 1 : 0;
  }
  for (const Job& job : std::views::values(jobs_)) {
    for (const Attempts& attempts : std::views::values(job.units)) {
      if (attempts.back().is_running()) inventory.running.push_back(&attempts.back());
    }
  }
  return inventory;
}

}  // namespace whichrank::op
