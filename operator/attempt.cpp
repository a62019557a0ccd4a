#include "operator/attempt.h"

#include <algorithm>

#include "operator/publication.h"

namespace whichrank::op {
namespace {

// Silence is evidence only if it was seen this long after the first failure, when the other victims have spoken.
constexpr double kSettleSeconds = 2;
constexpr double kRejudgeSeconds = 1;
constexpr double kFindLeaderSeconds = 20;    // sidecars back off while nobody leads
constexpr double kGoneMemberSeconds = 3600;  // its peers may wait for it through a 30-minute timeout
constexpr double kIdleSeconds = 120;
constexpr std::size_t kHugeJob = 1000;

std::optional<SidecarReport> report_in(const std::string& termination_message) {
  const std::size_t start = termination_message.find("\n{");
  if (start == std::string::npos) return std::nullopt;
  auto digest = digest_from_json(parse_json(termination_message.substr(start)).value_or({}));
  if (!digest) return std::nullopt;
  return SidecarReport{.digest = *std::move(digest), .is_last = true};
}

}  // namespace

bool Attempt::admits(const jobs::Pod& pod) const {
  if (bulletin_.has_diagnosis() && pod.created > bulletin_.current()->at) return false;
  return std::none_of(members_.begin(), members_.end(), [&](const auto& entry) {
    const jobs::Pod& earlier = entry.second.pod;
    const bool is_out = (earlier.peer.finished && earlier.state.fate != PodFate::succeeded) || entry.second.gone_since;
    if (!is_out || earlier.job.slot != pod.job.slot) return false;
    return !pod.job.slot.empty() || earlier.state.ended_at.value_or(0) <= pod.created;
  });
}

void Attempt::update(jobs::Pod pod) {
  if (job_.uid.empty() && pod.job.kind == job_.kind) job_.uid = pod.job.uid;
  const auto [entry, is_new] = members_.try_emplace(pod.uid);
  Member& member = entry->second;
  // Controllers clear a failed job away. That says nothing about why it failed.
  if (!is_new && pod.state.fate == PodFate::deleted && failing_since_) pod.state = member.pod.state;
  has_news_ |= is_new || pod.state.fate != member.pod.state.fate;
  member.preflight_due |= pod.preflight_exit != member.pod.preflight_exit;

  const std::string message = std::exchange(pod.sidecar_message, {});
  if (!member.report || !member.report->is_last) {
    // A whole digest that already shows the failure says more than the short one.
    const bool is_enough = member.report && member.report->failed;
    if (auto report = is_enough || pod.state.fate == PodFate::succeeded ? std::nullopt : report_in(message)) {
      member.report = std::move(report);
      member.heard_at.reset();
      has_news_ = true;
    }
  }
  member.pod = std::move(pod);
}

void Attempt::mark_gone(const std::string& uid, const Now& now) {
  Member& member = members_.at(uid);
  member.gone_since = now.steady;
  member.pod.peer.finished = true;
  PodState& state = member.pod.state;
  if (failing_since_ || (state.fate != PodFate::running && state.fate != PodFate::starting)) return;
  state.fate = PodFate::deleted;
  state.ended_at = now.wall;
}

int Attempt::heartbeat_seconds() const { return std::clamp(static_cast<int>(members_.size() / 100), 5, 60); }

SidecarAdvice Attempt::hear(const std::string& uid, SidecarReport report, const Now& now) {
  Member& member = members_.at(uid);
  const jobs::Pod& pod = member.pod;
  if (!pod.deleting || !bulletin_.has_diagnosis()) {
    stall_watch_.hear(report.pulse, member.heard_at ? &member.report->pulse : nullptr);
    const bool was_fresh = is_fresh(member);
    const bool changed = !member.report || member.report->hash != report.hash;
    member.reported_failure = report.failed && (member.reported_failure || !pod.deleting);
    if (member.reported_failure && !failing_since_) failing_since_ = now.steady;
    member.report = std::move(report);
    member.heard_at = now.steady;
    has_news_ |= changed || was_fresh != is_fresh(member);
  }

  if (!member.report || !member.report->is_last) {
    const bool is_awaited = failing_since_ && !shows_failure() && !is_fresh(member);
    return {.again_in = is_awaited ? static_cast<int>(kSettleSeconds) + 1 : heartbeat_seconds(),
            .guidance = failing_since_ ? Guidance{.sample = false} : stall_watch_.guidance(),
            .hang_up = members_.size() >= kHugeJob};
  }
  const bool is_large = members_.size() > kSmallJob;
  const bool fate_unknown = !pod.work_ended && !pod.peer.finished;
  const bool failing = failing_since_ || jobs::is_failure(pod.state.fate);
  bool unpublished = failing && has_news_;
  if (shows_failure() || (ended_ && bulletin_.has_diagnosis())) {
    unpublished = !bulletin_.is_shown_by(member) && (!is_large || bulletin_.current()->notice.blames(pod.state.pod));
  }
  const bool hold = !pod.peer.finished && pod.state.fate != PodFate::succeeded && (fate_unknown || unpublished);
  return {.again_in = is_large ? 5 : 1, .hold = hold, .hang_up = members_.size() >= kHugeJob};
}

bool Attempt::is_running() const {
  return std::any_of(members_.begin(), members_.end(), [](const auto& entry) { return entry.second.is_running(); });
}

bool Attempt::has_failure(const Surroundings& around, const Now& now) const {
  return std::any_of(members_.begin(), members_.end(), [&](const auto& entry) {
    const Member& member = entry.second;
    const PodState& state = member.pod.state;
    if (state.fate == PodFate::succeeded) return false;
    if (state.ended_at && *state.ended_at < now.wall - around.policy.diagnosis_seconds) return false;
    return member.reported_failure || jobs::is_failure(state.fate) ||
           (member.is_running() && around.is_node_lost(state.node));
  });
}

bool Attempt::is_fresh(const Member& member) const {
  if (!member.report) return false;
  if (member.report->is_last || member.report->failed) return true;
  return member.report->sees_output && failing_since_ && member.heard_at >= *failing_since_ + kSettleSeconds;
}

bool Attempt::is_ready(const Surroundings& around, const Now& now) const {
  if (now.steady - judged_at_ < kRejudgeSeconds) return false;
  const double waiting_since = std::max(*failing_since_, around.leading_since + kFindLeaderSeconds);
  if (now.steady - waiting_since >= 2 * kSettleSeconds + heartbeat_seconds() + 1) return true;
  const auto is_blocked = [](const auto& entry) { return entry.second.pod.state.fate == PodFate::blocked; };
  const auto is_awaited = [&](const auto& entry) { return entry.second.is_running() && !is_fresh(entry.second); };
  if (std::any_of(members_.begin(), members_.end(), is_blocked)) return true;
  // A pod's first word of a failure may come before the last of its ranks has timed out.
  return now.steady - *failing_since_ >= kSettleSeconds && std::none_of(members_.begin(), members_.end(), is_awaited);
}

void Attempt::decide(const Surroundings& around, const Now& now, Writes& writes) {
  has_news_ = false;
  judged_at_ = now.steady;
  if (ended_) return;
  Judgement judgement = judge_members(members_, [&](const Member& member) { return is_fresh(member); }, around);
  if (!judgement.verdict.failed()) return;
  // An earlier leader may have heard pods that have ended since. But it may also have missed the one that decides.
  if (shows_failure() && !bulletin_.is_own() && judgement.digests <= bulletin_.current()->digests) {
    const auto is_in_pod = [](const Culprit& culprit) { return !culprit.pod.empty(); };
    const bool names_pod = std::ranges::any_of(judgement.verdict.culprits, is_in_pod);
    if (!names_pod || !bulletin_.current()->notice.culprit_pods.empty()) return;
  }
  bulletin_.publish(std::move(judgement), Bulletin::Kind::failure, around, now, writes);
}

void Attempt::watch_for_stall(const Surroundings& around, const Now& now, Writes& writes) {
  const bool has_changed = stall_watch_.update(members_, around, now);
  const bool is_alarm = stall_watch_.is_alarm();
  if (bulletin_.current() != nullptr && !ended_ && has_recovered(now)) bulletin_.withdraw(writes);
  if (is_alarm && bulletin_.has_diagnosis()) end_if_wanted(around, writes);
  if (!has_changed || !stall_watch_.verdict()) return;
  adopt(around);
  if (!is_alarm && bulletin_.has_diagnosis()) return;  // an earlier leader's alarm stands
  const auto kind = is_alarm ? Bulletin::Kind::stall_alarm : Bulletin::Kind::pause;
  bulletin_.publish({*stall_watch_.verdict()}, kind, around, now, writes);
}

void Attempt::end_if_wanted(const Surroundings& around, Writes& writes) {
  const auto any_says = [&](const char* choice) {
    return std::any_of(members_.begin(), members_.end(),
                       [&](const auto& entry) { return entry.second.pod.on_stall == choice; });
  };
  using Ending = JobPolicy::Ending;
  const Ending ending = around.policy.ending;
  const bool wanted = ending == Ending::always || (ending == Ending::annotated && any_says("end"));
  if (!wanted || any_says("keep") || std::exchange(ended_, true)) return;
  around.tallies.ending();
  for (const auto& [uid, member] : members_) {
    if (member.is_running()) plan_ending(member, writes);
  }
}

bool Attempt::has_recovered(const Now& now) const {
  const auto all = [&](const auto& test) {
    return std::all_of(members_.begin(), members_.end(), [&](const auto& entry) { return test(entry.second); });
  };
  const auto succeeded = [](const Member& member) { return member.pod.state.fate == PodFate::succeeded; };
  if (!bulletin_.current()->live) {
    return bulletin_.is_own() && all([&](const Member& member) {
             return succeeded(member) || (member.pod.state.fate == PodFate::running && member.is_running() &&
                                          member.report && !member.report->failed);
           });
  }
  if (bulletin_.current()->notice.tentative) return !stall_watch_.verdict();
  // The time of an earlier leader's alarm is known to the second.
  const double raised_at = now.steady - (now.wall - bulletin_.current()->at) + 1;
  const bool moved = bulletin_.is_own() ? !stall_watch_.verdict() : stall_watch_.last_move() > raised_at;
  return moved || all(succeeded);
}

void Attempt::plan(const Surroundings& around, const Now& now, Writes& writes) {
  if (has_failure(around, now)) {
    if (!failing_since_) has_news_ = true;
    failing_since_ = failing_since_.value_or(now.steady);
    adopt(around);
    if (has_news_ && is_ready(around, now)) decide(around, now, writes);
    if (shows_failure() || ended_) stall_watch_.abandon();
  } else {
    failing_since_.reset();
    watch_for_stall(around, now, writes);
  }
  bulletin_.plan(stall_watch_.guidance().sample == false, now, writes);
  const std::optional<diagnosis::Straggler> straggler = stall_watch_.stalls().straggler();
  for (auto& [uid, member] : members_) {
    if (!member.gone_since) plan_straggler(member, straggler, writes);
  }
}

void Attempt::forget_plans() {
  bulletin_.forget();
  failing_since_.reset();
  stall_watch_ = {};
  for (auto& [uid, member] : members_) {
    member.preflight_due = true;
    member.marked_unreported.reset();
    if (member.report) member.report->pulse = {.moves = -1};  // so that the next one counts as news
  }
}

std::vector<std::string> Attempt::sweep(const Now& now) {
  const bool is_idle =
      std::all_of(members_.begin(), members_.end(), [](const auto& entry) { return entry.second.pod.peer.finished; });
  idle_since_ = is_idle ? std::optional(idle_since_.value_or(now.steady)) : std::nullopt;
  const bool is_over = idle_since_ && now.steady - *idle_since_ > kIdleSeconds;
  if (is_over) bulletin_.free_verdict();

  std::vector<std::string> dropped;
  for (auto& [uid, member] : members_) {
    if (is_over && member.heard_at && !member.preflight_due) {
      member.report = SidecarReport{.sees_output = false, .is_last = true};
      member.preflight.reset();
      member.heard_at.reset();
    }
    // A failed attempt keeps its pods, since dropping the culprit would change the verdict.
    const bool is_stale = !failing_since_ && member.gone_since && now.steady - *member.gone_since > kGoneMemberSeconds;
    if (member.gone_since && (is_over || is_stale)) dropped.push_back(uid);
  }
  for (const std::string& uid : dropped) members_.erase(uid);
  return dropped;
}

}  // namespace whichrank::op
