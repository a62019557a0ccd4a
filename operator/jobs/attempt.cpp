#include "operator/jobs/attempt.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "lib/jobs/attempts.h"
#include "lib/jobs/pending.h"

namespace whichrank::op {
namespace {

using judge::Phase;

// Silence is evidence only if it was seen this long after the first failure, when the other victims have spoken.
constexpr Seconds kSettleTime = 2s;
constexpr Seconds kRejudgeInterval = 1s;
constexpr Seconds kFindLeaderTime = 20s;  // sidecars back off while nobody leads
constexpr Seconds kDeletionGap = 5s;      // a controller that deletes a whole job leaves no longer between two pods
constexpr Seconds kKeepGonePod = 1h;      // its peers may wait for it through a 30-minute timeout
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

bool is_blocked(const TrackedPod& tracked) { return tracked.state().outcome == PodOutcome::blocked; }

}  // namespace

Attempt::Attempt(const AttemptContext& context, const jobs::Pod& first, std::string job_key,
                 std::optional<WallTime> epoch)
    : context_(context),
      kube_namespace_(first.state.kube_namespace),
      job_(first.job),
      created_(first.created),
      epoch_(epoch),
      publisher_(context, {.kube_namespace = kube_namespace_, .job_key = std::move(job_key)}, job_, pods_) {}

bool Attempt::admits(const jobs::Pod& pod) const {
  if (shows_failure() && pod.created > publisher_.current()->at) return false;
  return std::ranges::none_of(
      pods_, [&](const auto& entry) { return jobs::begins_attempt_after(pod, entry.second.pod, epoch_); });
}

void Attempt::add(TrackedPod tracked) {
  if (job_.uid.empty() && tracked.pod.job.kind == job_.kind) job_.uid = tracked.pod.job.uid;
  tracked.epoch = std::max(tracked.epoch, epoch_);
  if (tracked.first_failure && tracked.first_failure->ended_at < tracked.epoch) tracked.first_failure.reset();
  if (tracked.report) {
    SidecarReport report = *std::move(tracked.report);
    report.progress = {.moves = -1};  // so that its next report counts as news
    tracked.set_report(std::move(report), epoch_id(), context_.catalogue);
  }
  tracked.queued.revision = 0;
  has_news_ = true;
  const std::string uid = tracked.pod.uid;
  pods_.insert_or_assign(uid, std::move(tracked));
}

void Attempt::update(jobs::Pod pod, const Now& now) {
  TrackedPod& tracked = pods_.at(pod.uid);
  if (pod.deleting && !tracked.pod.deleting) last_deletion_ = now.steady;
  const PodOutcome before = tracked.state().outcome;
  const std::string message = std::exchange(pod.sidecar_message, {});
  tracked.update(std::move(pod));
  has_news_ |= tracked.state().outcome != before;

  // A whole digest that already shows the failure says more than the short one.
  const bool has_better = tracked.report && (tracked.report->is_last || tracked.logged_failure);
  if (has_better || tracked.state().outcome == PodOutcome::succeeded) return;
  if (auto report = report_in(message)) {
    tracked.set_report(*std::move(report), epoch_id(), context_.catalogue);
    tracked.heard_at.reset();
    has_news_ = true;
  }
}

void Attempt::mark_gone(const std::string& uid, const Now& now) {
  TrackedPod& tracked = pods_.at(uid);
  if (!tracked.pod.deleting) last_deletion_ = now.steady;
  tracked.mark_gone(now);
}

Seconds Attempt::heartbeat() const {
  return std::clamp(Seconds(pods_.size() / kHeartbeatsPerSecond), kShortestHeartbeat, kLongestHeartbeat);
}

std::int64_t Attempt::epoch_id() const { return epoch_ ? std::llround(unix_seconds(*epoch_)) : 0; }

SidecarAdvice Attempt::on_report(const std::string& uid, SidecarReport report, const Now& now) {
  TrackedPod& tracked = pods_.at(uid);
  // A process that is told to stop may flush old steps, and complain of its peers. Neither changes a verdict.
  const bool is_told_to_stop = tracked.pod.deleting || tracked.pod.past_deadline;
  if (!is_told_to_stop || !publisher_.has_diagnosis()) {
    if (!is_told_to_stop) {
      stall_detector_.on_report(report.progress, tracked.heard_at ? &tracked.report->progress : nullptr);
    }
    if (std::optional<Activity> activity = std::exchange(report.activity, std::nullopt)) {
      if (!tracked.activity) tracked.activity.emplace();
      tracked.activity->set(*std::move(activity), now.steady);
      stall_detector_.on_activity(*tracked.activity);
      // A failing job's digests need the memory.
      if (incident_.is_failing()) tracked.activity.reset();
    } else {
      tracked.activity.reset();
    }
    const bool was_fresh = is_fresh(tracked);
    const bool changed = !tracked.report || tracked.report->hash != report.hash;
    tracked.set_report(std::move(report), epoch_id(), context_.catalogue);
    tracked.heard_at = now.steady;
    has_news_ |= changed || was_fresh != is_fresh(tracked);
  }

  SidecarAdvice advice{.hang_up = pods_.size() >= kHugeJob};
  protocol::SidecarReply& reply = advice.reply;
  reply.job_failed = incident_.phase() == Phase::failed;
  reply.is_stopping = is_told_to_stop;
  reply.place = place_among_first(pods_, uid);
  if (epoch_) reply.epoch = protocol::Epoch{.id = epoch_id(), .began = now.to_steady(*epoch_)};
  if (tracked.report && tracked.report->is_last) {
    reply.again_in = pods_.size() > kSmallJob ? kShortestHeartbeat : 1s;
    reply.hold = should_hold(tracked);
    return advice;
  }

  const bool is_awaited = incident_.phase() == Phase::collecting && !is_fresh(tracked);
  reply.again_in = is_awaited ? kSettleTime + 1s : heartbeat();
  reply.directive = incident_.is_failing() ? SamplingDirective{.sample = false}
                                           : stall_detector_.directive(context_.policy, now.steady);
  return advice;
}

bool Attempt::should_hold(const TrackedPod& tracked) const {
  const jobs::Pod& pod = tracked.pod;
  if (pod.peer.finished || pod.state.outcome == PodOutcome::succeeded) return false;
  if (!pod.work_ended) return true;  // the kubelet has yet to say how it ended
  if (incident_.phase() != Phase::failed) {
    return incident_.phase() == Phase::collecting || (has_news_ && jobs::is_failure(pod.state.outcome));
  }
  const bool is_told = pods_.size() <= kSmallJob || publisher_.current()->summary.blames(pod.state.pod);
  return is_told && (has_news_ || !publisher_.is_shown_by(tracked));
}

bool Attempt::is_running() const { return any_pod(pods_, std::mem_fn(&TrackedPod::is_running)); }

bool Attempt::shows(std::string_view reason) const {
  return publisher_.has_diagnosis() && publisher_.current()->summary.reason == reason;
}

judge::Assessment Attempt::assess(const Siblings& siblings, const Now& now) {
  std::vector<judge::PodView> views;
  std::optional<WallTime> progress_at;
  for (TrackedPod& tracked : std::views::values(pods_)) {
    tracked.forget_failure_before(now.wall - context_.policy.diagnosis_lifetime);
    if (tracked.is_left_behind()) continue;
    const PodState& state = tracked.state();
    if (tracked.report) progress_at = std::max(progress_at, tracked.report->digest.last_progress_at);
    views.push_back({.pod = &tracked.pod,
                     .state = &state,
                     .logged = tracked.logged_failure,
                     .node_lost = tracked.is_running() && context_.is_node_lost(state.node)});
  }
  judge::Assessment assessment = judge::assess(views, progress_at, siblings.is_replaced, now);
  judge::JobFacts& facts = assessment.facts;

  // Progress is timed by this replica's clock, so a death is too: from when it was first heard of.
  if (facts.died_at) {
    const WallTime stamp = now.to_wall(*facts.died_at);
    if (!last_death_ || stamp > last_death_stamp_ + 1ms) last_death_ = now.steady;
    last_death_stamp_ = std::max(last_death_stamp_, stamp);
    facts.died_at = last_death_;
  }
  facts.moved_at = siblings.last_move;
  facts.moving = stall_detector_.is_moving() && !stall_detector_.has_long_stood_still();
  if (facts.moved_at) facts.restarted_at.reset();
  if (shows(reasons::kPeerPending) || shows(reasons::kPreflightFailed)) {
    const auto has_started = [](const judge::PodView& view) {
      return view.pod->up_since || view.state->outcome == PodOutcome::succeeded;
    };
    facts.cleared = !facts.failing && !views.empty() && std::ranges::all_of(views, has_started);
  }
  return assessment;
}

bool Attempt::is_fresh(const TrackedPod& tracked) const {
  if (!tracked.report) return false;
  if (tracked.report->is_last || tracked.logged_failure) return true;
  return tracked.report->sees_output && incident_.is_failing() && tracked.heard_at >= incident_.since() + kSettleTime;
}

bool Attempt::has_all_evidence(const judge::Assessment& assessment, const Now& now) const {
  if (assessment.is_being_stopped && now.steady - last_deletion_ < kDeletionGap) return false;
  const SteadyTime waiting_since = std::max(incident_.since(), context_.leading_since + kFindLeaderTime);
  if (now.steady - waiting_since >= 2 * kSettleTime + heartbeat() + 1s || any_pod(pods_, is_blocked)) return true;
  // A pod's first word of a failure may come before the last of its ranks has timed out.
  if (now.steady - incident_.since() < kSettleTime) return false;
  return !any_pod(pods_, [&](const TrackedPod& tracked) { return tracked.is_running() && !is_fresh(tracked); });
}

void Attempt::judge_failure(const judge::Assessment& assessment, const Now& now, Writes& writes) {
  has_news_ = false;
  judged_at_ = now.steady;
  Judgement judgement = judge_pods(pods_, [&](const TrackedPod& tracked) { return is_fresh(tracked); }, context_);
  has_news_ |= !suspected_link_.settle(judgement.verdict, pods_, context_);
  const Verdict& verdict = judgement.verdict;
  if (!verdict.failed() && !publisher_.has_diagnosis()) return begin_epoch(now.wall);
  incident_.on_failure_verdict();
  stall_detector_.abandon();
  if (!verdict.failed()) return;

  if (publisher_.has_diagnosis()) {
    const Published& shown = *publisher_.current();
    const bool has_culprit = !shown.summary.culprit_pods.empty();
    const bool was_killed = assessment.was_killed || ended_by_us_;
    if (shown.live && (was_killed || !judge::replaces_stall(verdict, has_culprit))) return;
    // An earlier leader may have heard pods that have ended since. But it may also have missed the one that decides.
    const bool names_pod = std::ranges::any_of(verdict.culprits, [](const Culprit& c) { return !c.pod.empty(); });
    const bool knows_less = !shown.live && !publisher_.is_own() && judgement.digests <= shown.digests;
    if (knows_less && (!names_pod || has_culprit)) return;
  }
  judgement.epoch = epoch_;
  publisher_.publish(std::move(judgement), VerdictPublisher::Kind::failure, now, writes);
}

void Attempt::watch_for_stall(const Now& now, Writes& writes) {
  const bool has_changed = stall_detector_.update(pods_, heartbeat(), context_, now);
  const bool is_alarm = stall_detector_.is_alarm();
  if (!stall_detector_.verdict()) return publisher_.withdraw_pause();
  // An alarm that stands, perhaps an earlier leader's, is not turned back into a pause.
  const bool is_news = has_changed || publisher_.current() == nullptr;
  if (is_news && (is_alarm || !publisher_.has_diagnosis())) {
    const auto kind = is_alarm ? VerdictPublisher::Kind::alarm : VerdictPublisher::Kind::pause;
    publisher_.publish({.verdict = *stall_detector_.verdict(),
                        .epoch = epoch_,
                        .began = now.to_wall(stall_detector_.last_move().value_or(now.steady))},
                       kind, now, writes);
  }
  if (!is_alarm) return;
  incident_.on_stall_verdict(now.steady);
  if (!stall_detector_.awaits_dumps(pods_, now.steady)) end_if_wanted(writes);
}

void Attempt::watch_for_pending_peer(const Siblings& siblings, const Now& now, Writes& writes) {
  if (publisher_.has_diagnosis() && !shows(reasons::kPeerPending)) return;
  if (siblings.last_move > now.steady - jobs::kPendingGrace) return;  // an elastic job works without the peer
  if (!any_pod(pods_, [](const TrackedPod& tracked) { return tracked.pod.pending && !tracked.pod.peer.finished; }))
    return;
  std::vector<const jobs::Pod*> gang = siblings.pods;
  for (const TrackedPod& tracked : std::views::values(pods_)) gang.push_back(&tracked.pod);
  std::optional<Verdict> verdict = jobs::pending_verdict(gang, {}, now.wall);
  // The scheduler rewords its message whenever a node changes, which is no reason to rewrite every pod.
  if (!verdict || (publisher_.has_diagnosis() && now.steady - judged_at_ < jobs::kPendingGrace)) return;
  judged_at_ = now.steady;
  publisher_.publish({.verdict = *std::move(verdict), .epoch = epoch_}, VerdictPublisher::Kind::alarm, now, writes);
  incident_.on_stall_verdict(now.steady);
}

void Attempt::end_if_wanted(Writes& writes) {
  const auto any_says = [&](const char* choice) {
    return any_pod(pods_, [&](const TrackedPod& tracked) { return tracked.pod.on_stall == choice; });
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

void Attempt::begin_epoch(WallTime began) {
  epoch_ = std::chrono::floor<std::chrono::seconds>(began);  // as a Diagnosis stores it
  for (TrackedPod& tracked : std::views::values(pods_)) tracked.begin_epoch(*epoch_, context_.catalogue);
  incident_ = {};
  suspected_link_ = {};
  last_death_.reset();
  ended_by_us_ = false;
}

void Attempt::adopt(const Now& now) {
  publisher_.adopt();
  if (!publisher_.has_diagnosis()) return;
  const Published& shown = *publisher_.current();
  incident_ = judge::Incident(shown.live ? Phase::stalled : Phase::failed, now.to_steady(shown.at));
}

void Attempt::reconcile(const Siblings& siblings, const Now& now, Writes& writes) {
  const judge::Assessment assessment = assess(siblings, now);
  const Phase before = incident_.phase();
  const Phase phase = incident_.advance(assessment.facts, now.steady);
  has_news_ |= phase != before;

  switch (phase) {
    case Phase::running:
    case Phase::stalled:
      // What ranks say and do while their job is being stopped is not about the stall.
      if (assessment.was_killed && (publisher_.has_diagnosis() || now.steady - last_deletion_ < kDeletionGap)) break;
      watch_for_stall(now, writes);
      watch_for_pending_peer(siblings, now, writes);
      break;
    case Phase::collecting:
    case Phase::failed:
      // Once a failure's verdict stands, a later leader that has not seen the failure has nothing to add.
      if (has_news_ && assessment.facts.failing && now.steady - judged_at_ >= kRejudgeInterval &&
          incident_.wants_verdict(assessment.facts, now.steady) && has_all_evidence(assessment, now)) {
        judge_failure(assessment, now, writes);
      }
      break;
    case Phase::recovered:
      begin_epoch(now.to_wall(incident_.next_epoch()));
      publisher_.withdraw(*epoch_, writes);
      break;
    case Phase::ended:
      stall_detector_.abandon();
      publisher_.withdraw_pause();
      break;
  }

  publisher_.reconcile(stall_detector_.is_moving(), now, writes);
  const std::optional<stall::Straggler> straggler = stall_detector_.straggler();
  for (TrackedPod& tracked : std::views::values(pods_)) {
    if (!tracked.gone_since) plan_straggler(tracked, straggler, writes);
  }
  plan_rank_map(pods_, stall_detector_.rank_map(), shown_ranks_, now, writes);
}

std::vector<std::string> Attempt::hand_over(Attempt& later) {
  later.epoch_ = std::max(later.epoch_, epoch_);
  std::vector<std::string> moved;
  for (auto& [uid, tracked] : pods_) {
    if (tracked.pod.peer.finished || tracked.pod.job.attempt != later.job_.attempt) continue;
    moved.push_back(uid);
    later.add(std::move(tracked));
  }
  for (const std::string& uid : moved) pods_.erase(uid);
  return moved;
}

std::vector<std::string> Attempt::sweep(bool job_runs, const Now& now) {
  const bool is_idle = std::ranges::all_of(pods_, [](const auto& entry) { return entry.second.pod.peer.finished; });
  if (!is_idle) idle_since_.reset();
  if (is_idle && !idle_since_) idle_since_ = now.steady;
  const bool is_over = idle_since_ && now.steady - *idle_since_ > kKeepIdleAttempt;
  if (is_over) publisher_.free_verdict();
  const bool may_recover = job_runs && incident_.has_verdict();

  std::vector<std::string> dropped;
  for (auto& [uid, tracked] : pods_) {
    if (is_over && tracked.heard_at && !tracked.queued.preflight_due) {
      tracked.report = SidecarReport{.sees_output = false, .is_last = true};
      tracked.preflight.reset();
      tracked.activity.reset();
      tracked.heard_at.reset();
    }
    if (!tracked.gone_since) continue;
    // A failed attempt keeps its pods, since dropping the culprit would change the verdict.
    const bool is_stale = now.steady - *tracked.gone_since > kKeepGonePod;
    if (is_over ? is_stale || !may_recover : is_stale && !incident_.is_failing()) dropped.push_back(uid);
  }
  for (const std::string& uid : dropped) pods_.erase(uid);
  return dropped;
}

}  // namespace whichrank::op
