#include "operator/jobs/attempt.h"

#include <algorithm>

#include "operator/publish/pod_writes.h"

namespace whichrank::op {
namespace {

// Silence is evidence only if it was seen this long after the first failure, when the other victims have spoken.
constexpr Seconds kSettleSeconds = 2s;
constexpr Seconds kRejudgeSeconds = 1s;
constexpr Seconds kFindLeaderSeconds = 20s;    // sidecars back off while nobody leads
constexpr Seconds kGoneMemberSeconds = 3600s;  // its peers may wait for it through a 30-minute timeout
constexpr Seconds kIdleSeconds = 120s;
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
  if (publisher_.has_diagnosis() && pod.created > publisher_.current()->at) return false;
  return std::none_of(pods_.begin(), pods_.end(), [&](const auto& entry) {
    const jobs::Pod& earlier = entry.second.pod;
    const bool is_out =
        (earlier.peer.finished && earlier.state.outcome != PodOutcome::succeeded) || entry.second.gone_since;
    if (!is_out || earlier.job.slot != pod.job.slot) return false;
    return !pod.job.slot.empty() || earlier.state.ended_at.value_or(WallTime()) <= pod.created;
  });
}

void Attempt::update(jobs::Pod pod) {
  if (job_.uid.empty() && pod.job.kind == job_.kind) job_.uid = pod.job.uid;
  const auto [entry, is_new] = pods_.try_emplace(pod.uid);
  TrackedPod& tracked = entry->second;
  // Controllers clear a failed job away. That says nothing about why it failed.
  if (!is_new && pod.state.outcome == PodOutcome::deleted && failing_since_) pod.state = tracked.pod.state;
  has_news_ |= is_new || pod.state.outcome != tracked.pod.state.outcome;
  tracked.preflight_due |= pod.preflight_exit != tracked.pod.preflight_exit;

  const std::string message = std::exchange(pod.sidecar_message, {});
  if (!tracked.report || !tracked.report->is_last) {
    // A whole digest that already shows the failure says more than the short one.
    const bool is_enough = tracked.report && tracked.report->failed;
    if (auto report = is_enough || pod.state.outcome == PodOutcome::succeeded ? std::nullopt : report_in(message)) {
      tracked.report = std::move(report);
      tracked.heard_at.reset();
      has_news_ = true;
    }
  }
  tracked.pod = std::move(pod);
}

void Attempt::mark_gone(const std::string& uid, const Now& now) {
  TrackedPod& tracked = pods_.at(uid);
  tracked.gone_since = now.steady;
  tracked.pod.peer.finished = true;
  PodState& state = tracked.pod.state;
  if (failing_since_ || (state.outcome != PodOutcome::running && state.outcome != PodOutcome::starting)) return;
  state.outcome = PodOutcome::deleted;
  state.ended_at = now.wall;
}

int Attempt::heartbeat_seconds() const { return std::clamp(static_cast<int>(pods_.size() / 100), 5, 60); }

SidecarAdvice Attempt::on_report(const std::string& uid, SidecarReport report, const Now& now) {
  TrackedPod& tracked = pods_.at(uid);
  const jobs::Pod& pod = tracked.pod;
  if (!pod.deleting || !publisher_.has_diagnosis()) {
    stall_detector_.on_report(report.progress, tracked.heard_at ? &tracked.report->progress : nullptr);
    const bool was_fresh = is_fresh(tracked);
    const bool changed = !tracked.report || tracked.report->hash != report.hash;
    tracked.reported_failure = report.failed && (tracked.reported_failure || !pod.deleting);
    if (tracked.reported_failure && !failing_since_) failing_since_ = now.steady;
    tracked.report = std::move(report);
    tracked.heard_at = now.steady;
    has_news_ |= changed || was_fresh != is_fresh(tracked);
  }

  if (!tracked.report || !tracked.report->is_last) {
    const bool is_awaited = failing_since_ && !shows_failure() && !is_fresh(tracked);
    return {.again_in = is_awaited ? static_cast<int>(kSettleSeconds.count()) + 1 : heartbeat_seconds(),
            .directive = failing_since_ ? SamplingDirective{.sample = false} : stall_detector_.directive(),
            .hang_up = pods_.size() >= kHugeJob};
  }
  const bool is_large = pods_.size() > kSmallJob;
  const bool outcome_unknown = !pod.work_ended && !pod.peer.finished;
  const bool failing = failing_since_ || jobs::is_failure(pod.state.outcome);
  bool unpublished = failing && has_news_;
  if (shows_failure() || (ended_ && publisher_.has_diagnosis())) {
    unpublished =
        !publisher_.is_shown_by(tracked) && (!is_large || publisher_.current()->summary.blames(pod.state.pod));
  }
  const bool hold =
      !pod.peer.finished && pod.state.outcome != PodOutcome::succeeded && (outcome_unknown || unpublished);
  return {.again_in = is_large ? 5 : 1, .hold = hold, .hang_up = pods_.size() >= kHugeJob};
}

bool Attempt::is_running() const {
  return std::any_of(pods_.begin(), pods_.end(), [](const auto& entry) { return entry.second.is_running(); });
}

bool Attempt::has_failure(const AttemptContext& context, const Now& now) const {
  return std::any_of(pods_.begin(), pods_.end(), [&](const auto& entry) {
    const TrackedPod& tracked = entry.second;
    const PodState& state = tracked.pod.state;
    if (state.outcome == PodOutcome::succeeded) return false;
    if (state.ended_at && *state.ended_at < now.wall - context.policy.diagnosis_lifetime) return false;
    return tracked.reported_failure || jobs::is_failure(state.outcome) ||
           (tracked.is_running() && context.is_node_lost(state.node));
  });
}

bool Attempt::is_fresh(const TrackedPod& tracked) const {
  if (!tracked.report) return false;
  if (tracked.report->is_last || tracked.report->failed) return true;
  return tracked.report->sees_output && failing_since_ && tracked.heard_at >= *failing_since_ + kSettleSeconds;
}

bool Attempt::is_ready(const AttemptContext& context, const Now& now) const {
  if (now.steady - judged_at_ < kRejudgeSeconds) return false;
  const SteadyTime waiting_since = std::max(*failing_since_, context.leading_since + kFindLeaderSeconds);
  if (now.steady - waiting_since >= 2 * kSettleSeconds + Seconds(heartbeat_seconds() + 1)) return true;
  const auto is_blocked = [](const auto& entry) { return entry.second.pod.state.outcome == PodOutcome::blocked; };
  const auto is_awaited = [&](const auto& entry) { return entry.second.is_running() && !is_fresh(entry.second); };
  if (std::any_of(pods_.begin(), pods_.end(), is_blocked)) return true;
  // A pod's first word of a failure may come before the last of its ranks has timed out.
  return now.steady - *failing_since_ >= kSettleSeconds && std::none_of(pods_.begin(), pods_.end(), is_awaited);
}

void Attempt::decide(const AttemptContext& context, const Now& now, Writes& writes) {
  has_news_ = false;
  judged_at_ = now.steady;
  if (ended_) return;
  Judgement judgement = judge_pods(pods_, [&](const TrackedPod& tracked) { return is_fresh(tracked); }, context);
  if (!judgement.verdict.failed()) return;
  // An earlier leader may have heard pods that have ended since. But it may also have missed the one that decides.
  if (shows_failure() && !publisher_.is_own() && judgement.digests <= publisher_.current()->digests) {
    const auto is_in_pod = [](const Culprit& culprit) { return !culprit.pod.empty(); };
    const bool names_pod = std::ranges::any_of(judgement.verdict.culprits, is_in_pod);
    if (!names_pod || !publisher_.current()->summary.culprit_pods.empty()) return;
  }
  publisher_.publish(std::move(judgement), VerdictPublisher::Kind::failure, context, now, writes);
}

void Attempt::watch_for_stall(const AttemptContext& context, const Now& now, Writes& writes) {
  const bool has_changed = stall_detector_.update(pods_, context, now);
  const bool is_alarm = stall_detector_.is_alarm();
  if (publisher_.current() != nullptr && !ended_ && has_recovered(now)) publisher_.withdraw(writes);
  if (is_alarm && publisher_.has_diagnosis()) end_if_wanted(context, writes);
  if (!has_changed || !stall_detector_.verdict()) return;
  adopt(context);
  if (!is_alarm && publisher_.has_diagnosis()) return;  // an earlier leader's alarm stands
  const auto kind = is_alarm ? VerdictPublisher::Kind::stall_alarm : VerdictPublisher::Kind::pause;
  publisher_.publish({*stall_detector_.verdict()}, kind, context, now, writes);
}

void Attempt::end_if_wanted(const AttemptContext& context, Writes& writes) {
  const auto any_says = [&](const char* choice) {
    return std::any_of(pods_.begin(), pods_.end(),
                       [&](const auto& entry) { return entry.second.pod.on_stall == choice; });
  };
  using Ending = JobPolicy::Ending;
  const Ending ending = context.policy.ending;
  const bool wanted = ending == Ending::always || (ending == Ending::annotated && any_says("end"));
  if (!wanted || any_says("keep") || std::exchange(ended_, true)) return;
  context.counters.ending();
  for (const auto& [uid, tracked] : pods_) {
    if (tracked.is_running()) plan_ending(tracked, writes);
  }
}

bool Attempt::has_recovered(const Now& now) const {
  const auto all = [&](const auto& test) {
    return std::all_of(pods_.begin(), pods_.end(), [&](const auto& entry) { return test(entry.second); });
  };
  const auto succeeded = [](const TrackedPod& tracked) { return tracked.pod.state.outcome == PodOutcome::succeeded; };
  if (!publisher_.current()->live) {
    return publisher_.is_own() && all([&](const TrackedPod& tracked) {
             return succeeded(tracked) || (tracked.pod.state.outcome == PodOutcome::running && tracked.is_running() &&
                                           tracked.report && !tracked.report->failed);
           });
  }
  if (publisher_.current()->summary.tentative) return !stall_detector_.verdict();
  // The time of an earlier leader's alarm is known to the second.
  const SteadyTime raised_at = now.steady - (now.wall - publisher_.current()->at) + 1s;
  const bool moved = publisher_.is_own() ? !stall_detector_.verdict() : stall_detector_.last_move() > raised_at;
  return moved || all(succeeded);
}

void Attempt::reconcile(const AttemptContext& context, const Now& now, Writes& writes) {
  if (has_failure(context, now)) {
    if (!failing_since_) has_news_ = true;
    failing_since_ = failing_since_.value_or(now.steady);
    adopt(context);
    if (has_news_ && is_ready(context, now)) decide(context, now, writes);
    if (shows_failure() || ended_) stall_detector_.abandon();
  } else {
    failing_since_.reset();
    watch_for_stall(context, now, writes);
  }
  publisher_.reconcile(stall_detector_.directive().sample == false, now, writes);
  const std::optional<stall::Straggler> straggler = stall_detector_.stalls().straggler();
  for (auto& [uid, tracked] : pods_) {
    if (!tracked.gone_since) plan_straggler(tracked, straggler, writes);
  }
}

void Attempt::forget_plans() {
  publisher_.forget();
  failing_since_.reset();
  stall_detector_ = {};
  for (auto& [uid, tracked] : pods_) {
    tracked.preflight_due = true;
    tracked.marked_unreported.reset();
    if (tracked.report) tracked.report->progress = {.moves = -1};  // so that the next one counts as news
  }
}

std::vector<std::string> Attempt::sweep(const Now& now) {
  const bool is_idle =
      std::all_of(pods_.begin(), pods_.end(), [](const auto& entry) { return entry.second.pod.peer.finished; });
  idle_since_ = is_idle ? std::optional(idle_since_.value_or(now.steady)) : std::nullopt;
  const bool is_over = idle_since_ && now.steady - *idle_since_ > kIdleSeconds;
  if (is_over) publisher_.free_verdict();

  std::vector<std::string> dropped;
  for (auto& [uid, tracked] : pods_) {
    if (is_over && tracked.heard_at && !tracked.preflight_due) {
      tracked.report = SidecarReport{.sees_output = false, .is_last = true};
      tracked.preflight.reset();
      tracked.heard_at.reset();
    }
    // A failed attempt keeps its pods, since dropping the culprit would change the verdict.
    const bool is_stale =
        !failing_since_ && tracked.gone_since && now.steady - *tracked.gone_since > kGoneMemberSeconds;
    if (tracked.gone_since && (is_over || is_stale)) dropped.push_back(uid);
  }
  for (const std::string& uid : dropped) pods_.erase(uid);
  return dropped;
}

}  // namespace whichrank::op
