#include "operator/jobs/attempt.h"

#include <algorithm>
#include <ranges>

#include "lib/jobs/attempts.h"
#include "lib/judge/failures.h"

namespace whichrank::op {
namespace {

using judge::Phase;

constexpr Seconds kAskAgainInFailure = 3s;
constexpr Seconds kNodeEvidenceInterval = 1s;
constexpr Seconds kKeepGonePod = 1h;  // its peers may wait for it through a 30-minute timeout
constexpr Seconds kKeepIdleAttempt = 2min;
constexpr Seconds kShortestHeartbeat = 5s;
constexpr Seconds kLongestHeartbeat = 60s;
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
      publisher_(context, {.kube_namespace = kube_namespace_, .job_key = std::move(job_key)}, job_, pods_) {}

bool Attempt::admits(const jobs::Pod& pod) const {
  const std::optional<judge::Standing>& standing = status_.memory.standing;
  if (standing && standing->verdict->kind == VerdictKind::failure && pod.created > standing->given_at) return false;
  return std::ranges::none_of(std::views::values(pods_), [&](const TrackedPod& tracked) {
    return jobs::begins_attempt_after(pod, *tracked.pod, status_.memory.epoch);
  });
}

void Attempt::add(TrackedPod tracked) {
  if (job_.uid.empty() && tracked.pod->job.kind == job_.kind) job_.uid = tracked.pod->job.uid;
  const std::string uid = tracked.pod->uid;
  if (tracked.epoch > status_.memory.epoch_of(uid)) {
    status_.memory.later_epochs[uid] = *tracked.epoch;
    judge_.reset();
  }
  tracked.epoch = status_.memory.epoch_of(uid);
  tracked.queued.revision = 0;
  pods_.insert_or_assign(uid, std::move(tracked));
}

void Attempt::update(jobs::Pod pod) {
  TrackedPod& tracked = pods_.at(pod.uid);
  const PodOutcome before = tracked.state().outcome;
  const std::string message = std::exchange(pod.sidecar_message, {});
  tracked.update(std::move(pod));
  has_unjudged_news_ |= tracked.state().outcome != before;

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
  return std::clamp(Seconds(pods_.size() / kHeartbeatsPerSecond), kShortestHeartbeat, kLongestHeartbeat);
}

SidecarAdvice Attempt::on_report(const std::string& uid, SidecarReport report, const Now& now) {
  TrackedPod& tracked = pods_.at(uid);
  // A failing job's digests need the memory.
  if (report.activity && status_.phase != Phase::failed) {
    tracked.see_activity(*std::move(report.activity), now.steady);
  } else {
    tracked.activity.reset();
  }
  const bool has_fallen_quiet =
      report.progress.quiet_since && !(tracked.report && tracked.report->progress.quiet_since);
  has_unjudged_news_ |= !tracked.report || report.hash != tracked.digest_hash;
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
    reply.hold = !(reply.is_stopping && publisher_.has_diagnosis()) && should_hold(tracked);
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
  const bool may_change = has_unjudged_news_ || status_.is_revising;
  if (status_.phase != Phase::failed) {
    return status_.phase == Phase::collecting || (may_change && jobs::is_failure(pod.state.outcome));
  }
  const bool is_told = pods_.size() <= kSmallJob || publisher_.current()->summary.blames(pod.state.pod);
  return is_told && (may_change || !publisher_.is_shown_by(tracked));
}

bool Attempt::is_running() const { return any_pod(pods_, std::mem_fn(&TrackedPod::is_running)); }

void Attempt::refresh_node_evidence(const Now& now) {
  // A node's findings and kernel lines matter only to a verdict on digests.
  const bool needs_facts = status_.is_failing() || status_.directive.sample.value_or(false);
  const bool is_due = needs_facts && nodes_read_at_ <= now.steady - kNodeEvidenceInterval;
  if (is_due) nodes_read_at_ = now.steady;
  for (TrackedPod& tracked : std::views::values(pods_)) {
    const bool is_lost = context_.is_node_lost(tracked.pod->state.node);
    if (!is_due && is_lost == (tracked.node && tracked.node->is_lost)) continue;
    PodState state{.node = tracked.pod->state.node, .ended_at = tracked.state().ended_at};
    context_.add_node_facts(*tracked.pod, state);
    tracked.node.reset();
    if (!is_lost && state.findings.empty() && state.kernel_log.empty()) continue;
    tracked.node = std::make_shared<const judge::NodeEvidence>(judge::NodeEvidence{
        .is_lost = is_lost, .findings = std::move(state.findings), .kernel_log = std::move(state.kernel_log)});
  }
}

judge::JobEvidence Attempt::gather(const judge::Siblings& siblings, const Now& now) {
  refresh_node_evidence(now);
  if (!status_.is_failing()) link_.reset();
  if (const auto& nodes = status_.link_to_test) {
    if (const LinkTest test = context_.test_link(nodes->first, nodes->second)) link_ = {*nodes, *test};
  }
  judge::JobEvidence evidence{
      .siblings = siblings, .link = link_, .heartbeat = heartbeat(), .listening_since = context_.leading_since};
  evidence.pods.reserve(pods_.size());
  for (const judge::PodEvidence& pod : std::views::values(pods_)) evidence.pods.push_back(pod);
  return evidence;
}

void Attempt::judge(const judge::Siblings& siblings, const Now& now) {
  if (!judge_) {
    const JobPolicy& policy = context_.policy;
    judge_.emplace(context_.catalogue,
                   judge::JudgePolicy{.alarm_seconds = policy.alarm_seconds,
                                      .samples_before_alarm = policy.samples_before_alarm,
                                      .memory_span = policy.diagnosis_lifetime},
                   status_.memory, now);
    status_.stalls = 0;
  }
  const judge::JobEvidence evidence = gather(siblings, now);
  has_unjudged_news_ = false;
  context_.run_unlocked([&] { judge_->update(evidence, now); });
  for (int stall = status_.stalls; stall < judge_->status().stalls; ++stall) context_.counters.stall();
  status_ = judge_->status();
  for (auto& [uid, tracked] : pods_) tracked.epoch = status_.memory.epoch_of(uid);
}

void Attempt::end_if_wanted(Writes& writes) {
  const auto any_says = [&](const char* choice) {
    return any_pod(pods_, [&](const TrackedPod& tracked) { return tracked.pod->on_stall == choice; });
  };
  using Ending = JobPolicy::Ending;
  const Ending ending = context_.policy.ending;
  const bool wanted = ending == Ending::always || (ending == Ending::annotated && any_says("end"));
  if (!wanted || any_says("keep") || ended_by_us_) return;
  ended_by_us_ = true;
  context_.counters.ending();
  for (const TrackedPod& tracked : std::views::values(pods_)) {
    if (tracked.is_running()) plan_ending(tracked, writes);
  }
}

void Attempt::adopt() {
  publisher_.adopt();
  if (!publisher_.has_diagnosis()) return;
  const Published& shown = *publisher_.current();
  const jobs::VerdictSummary& summary = shown.summary;
  Verdict verdict{.reason = summary.reason,
                  .kind = shown.live ? VerdictKind::stall : VerdictKind::failure,
                  .owner = summary.owner,
                  .certainty = summary.certainty,
                  .summary = summary.sentence,
                  .next = summary.next,
                  .waiting_code = summary.waiting_code};
  for (const std::string& pod : summary.culprit_pods) verdict.culprits.push_back({.pod = pod});
  published_verdict_ = std::make_shared<const Verdict>(std::move(verdict));
  status_.memory.standing = {
      .verdict = published_verdict_, .began = shown.began, .given_at = shown.at, .digests = shown.digests};
  status_.phase = shown.live ? Phase::stalled : Phase::failed;
  judge_.reset();
}

void Attempt::publish(const Now& now, Writes& writes) {
  const std::optional<judge::Standing>& standing = status_.memory.standing;
  if (!standing) {
    if (publisher_.has_diagnosis()) publisher_.withdraw(*status_.memory.epoch, writes);
    publisher_.withdraw_pause();
    published_verdict_.reset();
    ended_by_us_ = false;
  } else if (standing->verdict != published_verdict_) {
    published_verdict_ = standing->verdict;
    publisher_.publish(*standing, status_.memory.epoch, now, writes);
  }
  if (status_.may_be_ended) end_if_wanted(writes);

  publisher_.reconcile(status_.state.word() == judge::JobState::Word::moving, now, writes);
  for (TrackedPod& tracked : std::views::values(pods_)) {
    if (!tracked.gone_since) plan_straggler(tracked, status_.slowdown, writes);
  }
  plan_rank_map(pods_, status_.ranks, shown_ranks_, now, writes);
}

void Attempt::reconcile(const judge::Siblings& siblings, const Now& now, Writes& writes) {
  judge(siblings, now);
  publish(now, writes);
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
  const bool is_idle = std::ranges::all_of(pods_, [](const auto& entry) { return entry.second.pod->peer.finished; });
  if (!is_idle) idle_since_.reset();
  if (is_idle && !idle_since_) idle_since_ = now.steady;
  const bool is_over = idle_since_ && now.steady - *idle_since_ > kKeepIdleAttempt;
  if (is_over) publisher_.free_verdict();
  const bool may_recover = job_runs && status_.verdict() != nullptr;
  const auto must_keep = [&](const TrackedPod& deleted) {
    const bool is_recent = now.steady - *deleted.gone_since <= kKeepGonePod;
    if (is_over) return is_recent && may_recover;  // to report the recovery
    return is_recent || status_.is_failing();      // it may be the culprit
  };

  std::vector<std::string> dropped;
  for (auto& [uid, tracked] : pods_) {
    if (is_over && tracked.heard_at && !tracked.queued.preflight_due) {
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
