#include "operator/jobs/attempt.h"

#include <algorithm>
#include <ranges>

#include "lib/jobs/attempts.h"
#include "lib/judge/failures.h"

namespace whichrank::op {
namespace {

using judge::Phase;

constexpr Seconds kAskAgainInFailure = 3s;
constexpr Seconds kKeepGonePod = 1h;  // its peers may wait for it through a 30-minute timeout
constexpr Seconds kKeepIdleAttempt = 2min;
constexpr Seconds kShortestHeartbeat = 5s;
constexpr std::size_t kHeartbeatsPerSecond = 100;
constexpr std::size_t kHugeJob = 1000;

std::optional<SidecarReport> report_in(const std::string& termination_message) {
  const std::size_t start = termination_message.find("\n{");
  if (start == std::string::npos) return std::nullopt;
  auto digest = digest_from_json(parse_json(termination_message.substr(start)).value_or({}));
  if (!digest) return std::nullopt;
  return SidecarReport{.digest = *std::move(digest), .is_last = true};
}

template <typename Test>
bool any_pod(const TrackedPods& pods, const Test& test) {
  return std::ranges::any_of(pods,
                             [&](const auto& entry) { return !entry.second.is_left_behind() && test(entry.second); });
}

std::optional<int> place_among_first(const TrackedPods& pods, const std::string& uid) {
  int place = 0;
  for (auto entry = pods.begin(); entry != pods.end() && place < protocol::kPodsThatAskRas; ++entry) {
    if (entry->first == uid) return place;
    place += entry->second.is_running() ? 1 : 0;
  }
  return std::nullopt;
}

}  // namespace

Attempt::Attempt(const AttemptContext& context, const jobs::Pod& first, std::string job_key, judge::JobMemory memory)
    : context_(context),
      kube_namespace_(first.state.kube_namespace),
      job_(first.job),
      created_(first.created),
      status_{.memory = std::move(memory)},
      publisher_(context, kube_namespace_, std::move(job_key), job_, pods_) {}

bool Attempt::admits(const jobs::Pod& pod) const {
  const std::optional<judge::Standing>& standing = status_.memory.standing;
  if (standing && standing->verdict->kind == VerdictKind::failure && pod.created > standing->given_at) return false;
  return std::ranges::none_of(std::views::values(pods_), [&](const TrackedPod& tracked) {
    return jobs::begins_attempt_after(pod, *tracked.pod, status_.memory.epoch) || is_repeated_by(pod, *tracked.pod);
  });
}

// One label usually means one attempt, but attempts that repeat a fault have one label too.
bool Attempt::is_repeated_by(const jobs::Pod& pod, const jobs::Pod& earlier) const {
  const bool may_replace = earlier.peer.finished && earlier.job.slot == pod.job.slot;
  if (!may_replace || pod.verdict_label.empty() || pod.verdict_label != earlier.verdict_label) return false;
  const WatchedDiagnosis* shared = context_.diagnoses.find(kube_namespace_, pod.verdict_label);
  if (shared == nullptr || !shared->published.incident || shared->published.incident->count == 1) return false;
  jobs::Pod unlabelled = pod;
  unlabelled.verdict_label.clear();
  return jobs::begins_attempt_after(unlabelled, earlier, status_.memory.epoch);
}

void Attempt::add(TrackedPod tracked) {
  if (job_.uid.empty() && tracked.pod->job.kind == job_.kind) job_.uid = tracked.pod->job.uid;
  const std::string uid = tracked.pod->uid;
  if (tracked.epoch > status_.memory.epoch_of(uid)) {
    status_.memory.later_epochs[uid] = *tracked.epoch;
    judge_.reset();
  }
  tracked.epoch = status_.memory.epoch_of(uid);
  pods_.insert_or_assign(uid, std::move(tracked));
}

void Attempt::update(jobs::Pod pod) {
  TrackedPod& tracked = pods_.at(pod.uid);
  const PodOutcome before = tracked.state().outcome;
  const std::string message = std::exchange(pod.sidecar_message, {});
  tracked.see(std::move(pod));
  has_ungathered_news_ |= tracked.state().outcome != before;

  std::optional<SidecarReport> last_words = report_in(message);
  if (!last_words || tracked.state().outcome == PodOutcome::succeeded) return;
  // A whole digest that already shows the failure says more than the short one.
  if (tracked.report && tracked.report->is_last) return;
  if (tracked.report && judge::logged_failure(context_.catalogue, *tracked.report->digest)) {
    tracked.report->is_last = true;
    return;
  }
  tracked.set_report(*std::move(last_words));
  tracked.heard_at.reset();
}

Seconds Attempt::heartbeat() const {
  return std::clamp(Seconds(pods_.size() / kHeartbeatsPerSecond), kShortestHeartbeat, protocol::kLongestHeartbeat);
}

SidecarAdvice Attempt::on_report(const std::string& uid, SidecarReport report, const Now& now) {
  TrackedPod& tracked = pods_.at(uid);
  if (report.activity) {
    // A huge job's digests need the memory. When its counters last moved is enough to see it recover.
    if (status_.phase == Phase::failed && pods_.size() >= kHugeJob)
      report.activity->ranks = std::vector<RankActivity>();
    tracked.see_activity(*std::move(report.activity), now.steady);
  } else {
    tracked.activity.reset();
  }
  const bool has_fallen_quiet =
      report.progress.quiet_since && !(tracked.report && tracked.report->progress.quiet_since);
  has_ungathered_news_ |= !tracked.report || report.hash != tracked.digest_hash;
  if (pods_.size() >= kHugeJob) repeated_messages_.drop_from(report.digest, uid);
  tracked.set_report(std::move(report));
  tracked.heard_at = now.steady;

  const judge::JobMemory& memory = status_.memory;
  SidecarAdvice advice{.hang_up = pods_.size() >= kHugeJob};
  protocol::SidecarReply& reply = advice.reply;
  reply.job_failed = status_.phase == Phase::failed;
  reply.is_stopping = tracked.pod->deleting || tracked.pod->past_deadline;
  reply.place = place_among_first(pods_, uid);
  if (memory.epoch) reply.epoch = protocol::Epoch{.id = memory.epoch_id(), .began = now.to_steady(*memory.epoch)};
  if (tracked.report->is_last) {
    reply.again_in = pods_.size() > kSmallJob ? kShortestHeartbeat : 1s;
    reply.hold = !(reply.is_stopping && !diagnosis().empty()) && should_hold(tracked);
    return advice;
  }

  reply.directive = status_.directive;
  reply.again_in = heartbeat();
  const bool is_awaited = status_.wants_reports_after > now.steady;
  if (is_awaited) reply.again_in = kAskAgainInFailure;
  // The directive does not yet reflect this report.
  if (has_fallen_quiet && context_.policy.samples_before_alarm) reply.again_in = 1s;
  return advice;
}

bool Attempt::should_hold(const TrackedPod& tracked) const {
  const jobs::Pod& pod = *tracked.pod;
  if (pod.peer.finished || pod.state.outcome == PodOutcome::succeeded) return false;
  if (!pod.work_ended) return true;  // the kubelet has yet to say how it ended
  const bool may_change = has_ungathered_news_ || has_unjudged_news_ || status_.is_revising;
  if (status_.phase != Phase::failed) {
    return status_.phase == Phase::collecting || (may_change && jobs::is_failure(pod.state.outcome));
  }
  const Verdict* verdict = status_.verdict();
  const bool is_culprit = verdict != nullptr && std::ranges::count(verdict->culprits, pod.state.pod, &Culprit::pod) > 0;
  return (pods_.size() <= kSmallJob || is_culprit) && (may_change || !tracked.shows_marks());
}

bool Attempt::is_over(const Now& now) const { return idle_since_ && now.steady - *idle_since_ > kKeepIdleAttempt; }

bool Attempt::is_running() const { return any_pod(pods_, std::mem_fn(&TrackedPod::is_running)); }

void Attempt::adopt() {
  std::optional<judge::Standing> standing = publisher_.adopt();
  if (!standing) return;
  status_.phase = standing->verdict->kind == VerdictKind::failure ? Phase::failed : Phase::stalled;
  status_.memory.standing = std::move(standing);
  judge_.reset();
}

std::optional<jobs::Refusal> Attempt::refusal(const judge::Siblings& siblings) const {
  if (context_.refusals.empty() || is_idle()) return std::nullopt;
  std::vector<const jobs::Pod*> gang;
  gang.reserve(siblings.pods.size() + pods_.size());
  for (const auto& pod : siblings.pods) gang.push_back(pod.get());
  for (const TrackedPod& tracked : std::views::values(pods_)) gang.push_back(tracked.pod.get());
  return context_.refusals.of(gang);
}

void Attempt::gather(const judge::Siblings& siblings, const Now& now) {
  const TeamChoices choices = context_.teams.of(kube_namespace_);
  ending_ = ending_with(context_.policy.ending, choices);
  const Seconds alarm_seconds = choices.alarm_seconds.value_or(context_.policy.alarm_seconds);
  // A new judge finds a pause again at once, with its age.
  if (!judge_ || (alarm_seconds != alarm_seconds_ && status_.phase == Phase::running)) {
    alarm_seconds_ = alarm_seconds;
    judge_.reset();
  }
  const judge::JudgePolicy policy{.alarm_seconds = alarm_seconds_,
                                  .samples_before_alarm = context_.policy.samples_before_alarm,
                                  .memory_span = context_.policy.diagnosis_lifetime};
  if (!is_over(now)) recording_.prepare(kube_namespace_ + "/" + job_.name, policy, status_, !judge_, pods_.size(), now);
  if (!judge_) {
    judge_.emplace(context_.catalogue, policy, status_.memory, now);
    status_.stalls = 0;
  }
  if (!status_.is_failing()) link_.reset();
  if (const auto& nodes = status_.link_to_test) {
    if (const LinkTest test = context_.nodes.test_link(nodes->first, nodes->second)) link_ = {*nodes, *test};
  }
  evidence_ = {.siblings = siblings,
               .refusal = refusal(siblings),
               .link = link_,
               .heartbeat = heartbeat(),
               .listening_since = context_.leading_since};
  evidence_.pods.reserve(pods_.size());
  for (TrackedPod& tracked : std::views::values(pods_)) {
    tracked.node = context_.nodes.evidence_for(*tracked.pod, tracked.state());
    evidence_.pods.push_back(static_cast<const judge::PodEvidence&>(tracked));
    // A huge job's digests need the memory, so once it fails the judge sees each activity only once.
    if (status_.is_failing() && pods_.size() >= kHugeJob) tracked.activity.reset();
  }
  gathered_at_ = now;
  has_unjudged_news_ |= std::exchange(has_ungathered_news_, false);
}

void Attempt::judge() {
  if (judge_) recording_.add(evidence_, gathered_at_, judge_->update(evidence_, gathered_at_));
}

void Attempt::publish(Writes& writes) {
  if (!judge_) return;
  const judge::JobEvidence evidence = std::exchange(evidence_, {});
  for (int stall = status_.stalls; stall < judge_->status().stalls; ++stall) context_.counters.stall();
  if (status_.memory.epoch != judge_->status().memory.epoch) repeated_messages_.clear();
  status_ = judge_->status();
  has_unjudged_news_ = false;
  for (auto& [uid, tracked] : pods_) tracked.epoch = status_.memory.epoch_of(uid);
  publisher_.reconcile(status_, evidence.pods, ending_, gathered_at_, writes);
  const DiagnosisKeeper& keeper = publisher_.diagnosis();
  recording_.reconcile(keeper.header(), keeper.revisions(), context_.diagnoses, gathered_at_, writes);
}

std::vector<std::string> Attempt::hand_over(Attempt& later) {
  judge::JobMemory& memory = later.status_.memory;
  if (memory.epoch < status_.memory.epoch || memory.longest_pause < status_.memory.longest_pause) {
    memory.epoch = std::max(memory.epoch, status_.memory.epoch);
    memory.longest_pause = std::max(memory.longest_pause, status_.memory.longest_pause);
    later.judge_.reset();
  }
  std::vector<std::string> moved;
  for (auto& [uid, tracked] : pods_) {
    if (tracked.pod->peer.finished || tracked.pod->job.attempt != later.job_.attempt) continue;
    moved.push_back(uid);
    later.add(std::move(tracked));
  }
  for (const std::string& uid : moved) pods_.erase(uid);
  return moved;
}

std::vector<std::string> Attempt::sweep(bool job_runs, const Now& now) {
  const bool has_ended = std::ranges::all_of(pods_, [](const auto& entry) { return entry.second.pod->peer.finished; });
  if (!has_ended) idle_since_.reset();
  if (has_ended && !idle_since_) idle_since_ = now.steady;
  if (is_over(now)) recording_.stop();
  const bool may_recover = job_runs && status_.verdict() != nullptr;
  const auto must_keep = [&](const TrackedPod& deleted) {
    const bool is_recent = now.steady - *deleted.gone_since <= kKeepGonePod;
    if (is_over(now)) return is_recent && may_recover;  // to report the recovery
    return is_recent || status_.is_failing();           // it may be the culprit
  };

  std::vector<std::string> dropped;
  for (auto& [uid, tracked] : pods_) {
    const bool shows_preflight =
        !tracked.preflight || tracked.gone_since || tracked.preflight_hash == tracked.pod->preflight_hash;
    if (is_over(now) && tracked.heard_at && shows_preflight) {
      tracked.set_report({.sees_output = false, .is_last = true});
      tracked.preflight.reset();
      tracked.activity.reset();
      tracked.heard_at.reset();
    }
    if (tracked.gone_since && !must_keep(tracked)) dropped.push_back(uid);
  }
  for (const std::string& uid : dropped) pods_.erase(uid);
  return dropped;
}

}  // namespace whichrank::op
