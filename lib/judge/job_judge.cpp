#include "lib/judge/job_judge.h"

#include <algorithm>

#include "lib/judge/assessment.h"
#include "lib/judge/epoch.h"
#include "lib/judge/evidence_wait.h"
#include "lib/judge/first_error.h"
#include "lib/judge/job_state.h"
#include "lib/judge/link_verdict.h"
#include "lib/judge/local_job.h"
#include "lib/judge/open_pause.h"
#include "lib/judge/pending_peer.h"
#include "lib/judge/precedence.h"
#include "lib/judge/routine_errors.h"
#include "lib/judge/silent_peer.h"
#include "lib/judge/step_time.h"
#include "lib/judge/waste_watch.h"

namespace whichrank::judge {
namespace {

constexpr Seconds kRevisionInterval = 1s;
constexpr Seconds kDeletionGap = 5s;  // a controller that deletes a whole job leaves no longer between two pods

}  // namespace

class JobJudge::Judge {
 public:
  Judge(const diagnosis::Catalogue& catalogue, JudgePolicy policy, JobMemory memory, const Now& now)
      : rules_{catalogue, std::move(policy)}, views_(catalogue), detector_(rules_, memory.longest_pause) {
    status_.memory = std::move(memory);
    if (!has_verdict()) status_.memory.standing.reset();  // a pause is found again at once, if it lasts
    if (has_verdict()) {
      standing()->is_inherited = true;
      const bool has_failed = status_.verdict()->kind == VerdictKind::failure;
      incident_ = Incident(has_failed ? Phase::failed : Phase::stalled, now.to_steady(standing()->given_at));
    }
    status_.phase = incident_.phase();
  }

  const JobStatus& status() const { return local_.named_status() ? *local_.named_status() : status_; }

  void update(const JobEvidence& given, const Now& now) {
    const JobEvidence& evidence = local_.with_outlived_stops(given, now);
    evidence_ = &evidence;
    now_ = now;
    see_evidence();
    const Assessment assessment = assess_job();
    if (evidence.is_final && !has_updated_ && !has_verdict()) {
      judge_snapshot(assessment);
    } else {
      advance(assessment);
    }
    has_updated_ = true;
    describe(assessment);
    local_.name_nodes(status_, evidence);
  }

 private:
  std::optional<Standing>& standing() { return status_.memory.standing; }
  // One that is more than a pause stands.
  bool has_verdict() const { return status_.verdict() != nullptr && status_.verdict()->kind != VerdictKind::pause; }
  bool shows(std::string_view reason) const { return has_verdict() && status_.verdict()->reason == reason; }
  bool shows_waste() const { return has_verdict() && is_waste(*status_.verdict()); }
  bool waits_for_nothing() const { return evidence_->is_final || !rules_.policy.sees_exit_codes; }
  bool was_just_deleted() const { return last_deletion_ > now_.steady - kDeletionGap; }

  void see_evidence() {
    if (!evidence_->is_final) forget_old_failures(status_.memory, *evidence_, now_.wall - rules_.policy.memory_span);
    pods_ = views_.update(*evidence_, status_.memory, now_.steady);
    detector_.see(pods_, now_.steady);
    waste_.see(pods_, *evidence_, detector_, status_, now_);
    if (!rules_.policy.sees_exit_codes) first_error_.update(rules_, pods_, now_.steady);
    std::ptrdiff_t fresh = 0;
    was_restarted_ = false;
    for (const PodView* view : pods_) {
      has_news_ |= view->has_new_digest || view->has_new_outcome;
      if (view->was_just_restarted) was_restarted_ = true;
      if (view->was_just_deleted) last_deletion_ = now_.steady;
      fresh += wait().is_fresh(*view) ? 1 : 0;
    }
    has_news_ |= std::exchange(fresh_pods_, fresh) != fresh || evidence_->is_final;
    has_news_ |= status_.link_to_test && evidence_->link && evidence_->link->nodes == status_.link_to_test;
  }

  Assessment assess_job() {
    Assessment assessment = assess(pods_, evidence_->siblings.is_replaced, now_);
    JobFacts& facts = assessment.facts;
    if (facts.died_at && (has_updated_ || !evidence_->is_final))
      facts.died_at = deaths_.heard_at(*facts.died_at, was_restarted_, now_);
    facts.moved_at = std::max(evidence_->siblings.last_move, detector_.last_move());
    facts.moving = detector_.may_be_moving();
    if (facts.moved_at && !evidence_->is_final) facts.restarted_at.reset();

    if (!rules_.policy.sees_exit_codes) {
      facts.failing = first_error_.verdict() != nullptr;
      facts.restarted_at.reset();
      const bool is_gone = !facts.failing || first_error_.was_outlived();
      facts.cleared = incident_.phase() == Phase::failed && !stall_before_failure_ && is_gone;
    }
    if (shows(reasons::kPeerPending) || shows(reasons::kPreflightFailed)) {
      const auto has_started = [](const PodView* view) {
        return view->pod().up_since || view->state->outcome == PodOutcome::succeeded;
      };
      facts.cleared = !facts.failing && !pods_.empty() && std::ranges::all_of(pods_, has_started) &&
                      !jobs::lacks_a_peer(all_pods(*evidence_), evidence_->refusal, now_.wall);
    }
    // A job that was restarted is a new one, so its progress counts as after any failure.
    const bool may_be_restarted =
        incident_.phase() == Phase::failed || (incident_.phase() == Phase::ended && evidence_->siblings.is_replaced);
    if (shows_waste() && !may_be_restarted) {
      facts.needs_clearing = true;
      facts.cleared = !facts.failing && waste_.is_cleared(*standing(), pods_, now_);
    }
    if (incident_.phase() == Phase::failed && facts.all_up && !assessment.was_killed)
      facts.cleared |= hangs_anew(assessment);
    return assessment;
  }

  // A restarted job may hang before it has moved for long enough to have recovered, or before any report has shown it
  // moving. Its live ranks, which have called NCCL since the failure, then show that it is back.
  bool hangs_anew(const Assessment& assessment) {
    const bool has_called =
        assessment.last_failure && have_all_called_after(pods_, *assessment.last_failure + kFlushMargin);
    if (!has_called && !incident_.has_moved_since_trouble()) return false;
    detector_.update(pods_, *evidence_, now_);
    const std::optional<JobActivity::Stall>& stall = detector_.activity().stall();
    return stall && !stall->verdict.culprits.empty() && detector_.activity().is_seen();
  }

  void advance(const Assessment& assessment) {
    const Phase before = incident_.phase();
    const Phase phase = incident_.advance(assessment.facts, now_.steady);
    has_news_ |= phase != before;
    switch (phase) {
      case Phase::running:
      case Phase::stalled:
        // What ranks say and do while their job is being stopped is not about the stall.
        if (assessment.was_killed && (has_verdict() || was_just_deleted())) break;
        if (was_restarted_) detector_.abandon();  // its ranks are new processes
        watch_for_stall();
        watch_for_pending_peer();
        watch_for_waste();
        break;
      case Phase::collecting:
        // A rank that exits with 0 ends no launcher, and its peers' errors do not name it. Its counters do.
        if (!assessment.facts.died_at && detector_.moves().has_lost_rank()) detector_.update(pods_, *evidence_, now_);
        [[fallthrough]];
      case Phase::failed:
        if (is_time_to_judge(assessment)) judge_failure(assessment);
        tell_of_idle_gpus();
        break;
      case Phase::recovered:
        // Steps with a NaN loss are progress, but no recovery.
        recover(waste_.nan_ended_at().value_or(now_.to_wall(incident_.next_epoch())));
        break;
      case Phase::ended:
        detector_.abandon();
        if (!has_verdict()) standing().reset();
        break;
    }
  }

  // A job that is looked at only once. It may have recovered from its failure long ago.
  void judge_snapshot(const Assessment& assessment) {
    advance(assessment);
    if (incident_.phase() != Phase::failed) return;
    const SteadyTime failed_at = now_.to_steady(assessment.last_failure.value_or(now_.wall));
    if (phase_of_snapshot(assessment.facts, failed_at, now_.steady) == Phase::recovered) recover(now_.wall);
  }

  void give(std::shared_ptr<const Verdict> verdict, std::optional<WallTime> began, std::int64_t digests = 0) {
    Standing next{.verdict = std::move(verdict),
                  .began = std::min(began.value_or(now_.wall), now_.wall),
                  .given_at = now_.wall,
                  .digests = digests};
    // The progress that a job made with a NaN loss is no recovery from the hang that follows.
    if (shows_waste() && incident_.phase() == Phase::stalled && !is_waste(*next.verdict)) incident_ = {};
    if (has_verdict()) {
      next.began = standing()->began;
      next.given_at = standing()->given_at;
    }
    standing() = std::move(next);
  }

  // A hang may be older than its watchers, which then have seen no move.
  WallTime last_move_time() const {
    if (const std::optional<SteadyTime> moved_at = detector_.last_move()) return now_.to_wall(*moved_at);
    const std::optional<WallTime> logged = last_logged_progress(pods_);
    const auto has_started_since = [&](const PodView* view) { return view->pod().up_since > logged; };
    if (logged > status_.memory.epoch && !std::ranges::all_of(pods_, has_started_since)) return *logged;
    return now_.to_wall(now_.steady - detector_.still_for());
  }

  void watch_for_stall() {
    detector_.update(pods_, *evidence_, now_);
    const std::shared_ptr<const Verdict>& found = detector_.verdict();
    if (!found) {
      if (!has_verdict()) standing().reset();
      return;
    }
    const Verdict* given = status_.verdict();
    const bool is_news = given != found.get() && !shows(reasons::kPeerPending);
    if (is_news && (given == nullptr || precedence(*given, *found, false) == Precedence::Choice::replace)) {
      give(found, last_move_time());
    }
    if (detector_.is_alarm()) incident_.on_stall_verdict(now_.steady);
  }

  void watch_for_pending_peer() {
    const bool is_shown = shows(reasons::kPeerPending);
    if (has_verdict() && !is_shown && !shows_waste() && !status_.verdict()->culprits.empty()) return;
    // The scheduler rewords its message whenever a node changes, which is no reason to rewrite every pod.
    if (is_shown && judged_at_ > now_.steady - jobs::kPendingGrace) return;
    std::optional<Verdict> verdict = pending_peer(*evidence_, pods_, detector_, now_);
    if (!verdict) return;
    verdict->kind = VerdictKind::stall;
    judged_at_ = now_.steady;
    if (has_verdict() && precedence(*status_.verdict(), *verdict, false) != Precedence::Choice::replace) return;
    give(std::make_shared<const Verdict>(*std::move(verdict)), std::nullopt);
    incident_.on_stall_verdict(now_.steady);
  }

  // Any standstill says more, so it is not given beside one.
  void watch_for_waste() {
    if (detector_.verdict() || (has_verdict() && !shows_waste())) return;
    std::optional<WasteWatch::News> news = waste_.news(standing(), now_);
    if (!news) return;
    give(std::make_shared<const Verdict>(std::move(news->verdict)), news->began);
    incident_.on_stall_verdict(now_.steady);
  }

  void tell_of_idle_gpus() {
    if (!has_verdict() || status_.verdict()->kind != VerdictKind::failure || standing()->is_inherited) return;
    if (std::optional<Verdict> longer = waste_.with_idle_gpus(*status_.verdict()))
      standing()->verdict = std::make_shared<const Verdict>(*std::move(longer));
  }

  EvidenceWait wait() const { return {*evidence_, incident_, now_.steady}; }

  bool is_time_to_judge(const Assessment& assessment) const {
    // Once a failure's verdict stands, a later judge that has not seen the failure has nothing to add.
    if (!has_news_ || !assessment.facts.failing) return false;
    if (waits_for_nothing()) return true;
    if (assessment.is_being_stopped && was_just_deleted()) return false;
    return judged_at_ <= now_.steady - kRevisionInterval && incident_.wants_verdict(assessment.facts, now_.steady) &&
           wait().is_over(pods_);
  }

  Judgement find_failure() {
    if (const Verdict* error = first_error_.verdict()) return {*error, 1};
    const auto is_fresh = [&](const PodView& view) { return wait().is_fresh(view); };
    Judgement judgement = judge_pods(rules_, pods_, now_, is_fresh);
    Verdict& verdict = judgement.verdict;
    if (stall_before_failure_ && verdict.reason == reasons::kProcessKilled) {
      if (std::optional<Judgement> timeout = timeout_of_other_pods(rules_, pods_, now_, is_fresh)) return *timeout;
    }
    status_.link_to_test = suspected_link(verdict, pods_);
    if (evidence_->link && evidence_->link->nodes == status_.link_to_test) {
      apply_link_test(*evidence_->link, verdict);
      status_.link_to_test.reset();
    }
    if (is_of_communication(rules_.catalogue, verdict)) {
      name_silent_peer(verdict, pods_, detector_.moves().last(), evidence_->heartbeat);
    }
    return judgement;
  }

  Precedence::Choice precedence(const Verdict& earlier, const Verdict& later, bool was_stopped) const {
    return precedence_of(rules_.catalogue, earlier, later, was_stopped).choice;
  }

  void judge_failure(const Assessment& assessment) {
    has_news_ = false;
    judged_at_ = now_.steady;
    if (incident_.phase() != Phase::failed) {
      stall_before_failure_ = has_verdict() && !shows_waste() ? standing()->verdict : detector_.unresolved();
      waste_before_failure_ = shows_waste() ? standing()->verdict : nullptr;
    }
    Judgement judgement = find_failure();
    Verdict& verdict = judgement.verdict;
    if (!has_verdict() && assessment.first_failure &&
        is_routine_failure(rules_, *evidence_, pods_, verdict, *assessment.first_failure, now_)) {
      detector_.abandon();
      standing().reset();
      return begin_epoch(now_.wall);
    }
    if (!verdict.failed() && !has_verdict()) {
      if (evidence_->is_final) status_.no_failure = std::make_shared<const Verdict>(std::move(verdict));
      standing().reset();
      return begin_epoch(now_.wall);
    }
    incident_.on_failure_verdict();
    detector_.abandon();
    if (!verdict.failed()) return;
    if (shows_waste() && precedence(*status_.verdict(), verdict, assessment.was_killed) == Precedence::Choice::keep)
      return;

    std::optional<WallTime> began = verdict.failed_at;
    if (stall_before_failure_) {
      const Precedence::Choice choice = precedence(*stall_before_failure_, verdict, assessment.was_killed);
      if (choice == Precedence::Choice::keep) return;
      if (choice == Precedence::Choice::join) {
        verdict = join(*stall_before_failure_, verdict);
        began = last_move_time();
      }
    }
    if (has_verdict() && status_.verdict()->kind == VerdictKind::failure) {
      if (precedence(*status_.verdict(), verdict, assessment.was_killed) == Precedence::Choice::keep) return;
      // Pods take their digests with them as they go, which is no reason to say less.
      const bool has_lost_digests = judgement.digests < standing()->digests && !verdict.certainty.is_proven();
      if (standing()->is_inherited ? knows_less(verdict, judgement.digests, *standing()) : has_lost_digests) return;
    }
    if (const Verdict* earlier = waste_before_failure_.get())
      verdict.notes.push_back("Before that, " + earlier->reason + ": " + earlier->summary);
    give(std::make_shared<const Verdict>(std::move(verdict)), began, judgement.digests);
  }

  void recover(WallTime at) {
    if (has_verdict()) {
      status_.withdrawn = standing()->verdict;
      ++status_.recoveries;
    }
    standing().reset();
    begin_epoch(at);
  }

  // Forgets the failures that the job has recovered from, which are all that are known.
  void begin_epoch(WallTime began) {
    move_epoch(status_.memory, pods_, began);
    incident_ = {};
    first_error_ = {};
    stall_before_failure_.reset();
    waste_before_failure_.reset();
    deaths_.forget();
    status_.link_to_test.reset();
  }

  void describe(const Assessment& assessment) {
    status_.phase = incident_.phase();
    status_.memory.longest_pause = detector_.stalls().longest_pause();
    status_.slowdown = detector_.slowdown();
    const bool is_watched = status_.phase == Phase::running || status_.phase == Phase::stalled;
    if (!is_watched) status_.ranks.clear();
    if (is_watched && status_.ranks != detector_.activity().map()) status_.ranks = detector_.activity().map();
    status_.directive = detector_.directive(now_.steady);
    if (status_.is_failing()) status_.directive = {.sample = false, .longest_pause = status_.memory.longest_pause};

    status_.last_move = detector_.last_move();
    const std::optional<JobActivity::Stall>& watched = detector_.activity().stall();
    status_.waits_since = watched ? std::optional(watched->since) : std::nullopt;
    status_.times = detector_.times();
    status_.still_for = detector_.still_for();
    status_.paused_seconds = detector_.stalls().paused_seconds();
    status_.stalls = detector_.stalls().count();
    status_.was_stopped = assessment.was_killed;
    status_.may_be_ended = is_watched && detector_.is_alarm() && !detector_.awaits_dumps(pods_, now_.steady);
    if (shows_waste()) {
      status_.may_be_ended = waste_.may_be_ended(status_.verdict()->reason) || is_being_ended(pods_);
    } else if (status_.phase == Phase::failed) {
      status_.may_be_ended = waste_.may_be_ended(reasons::kGpusIdle);
    }
    if (const std::optional<Seconds> step_time = step_time_of(pods_)) status_.step_time = step_time;
    status_.is_revising = has_news_ && assessment.facts.failing;
    status_.wants_reports_after.reset();
    if (status_.phase == Phase::collecting) status_.wants_reports_after = incident_.since() + kSettleTime;
    status_.state = state_of_job(status_, incident_.since(), detector_, pods_);
    open_pause_.see(status_);
    const bool is_stopped = status_.phase == Phase::ended && assessment.stopped_at;
    status_.last_pause = is_stopped ? open_pause_.found_before(*assessment.stopped_at) : nullptr;

    if (evidence_->is_final && status_.verdict() == nullptr && !status_.no_failure && !assessment.facts.failing) {
      Verdict nothing = judge_pods(rules_, pods_, now_, [](const PodView&) { return true; }).verdict;
      if (!nothing.failed()) status_.no_failure = std::make_shared<const Verdict>(std::move(nothing));
    }
  }

  const Rules rules_;
  JobStatus status_;
  PodViews views_;
  StallDetector detector_;
  WasteWatch waste_;
  FirstError first_error_;
  Incident incident_;
  OpenPause open_pause_;
  DeathClock deaths_;
  LocalJob local_{rules_.catalogue};

  // Of the update that runs.
  const JobEvidence* evidence_ = nullptr;
  PodSpan pods_;
  Now now_;
  bool was_restarted_ = false;

  std::shared_ptr<const Verdict> stall_before_failure_;  // or the pause that the job had not come back from
  std::shared_ptr<const Verdict> waste_before_failure_;
  std::optional<SteadyTime> last_deletion_;
  std::optional<SteadyTime> judged_at_;
  std::ptrdiff_t fresh_pods_ = 0;
  bool has_news_ = false;
  bool has_updated_ = false;
};

JobJudge::JobJudge(const diagnosis::Catalogue& catalogue, JudgePolicy policy, JobMemory memory, const Now& now)
    : judge_(std::make_unique<Judge>(catalogue, std::move(policy), std::move(memory), now)) {}
JobJudge::JobJudge(JobJudge&&) noexcept = default;
JobJudge& JobJudge::operator=(JobJudge&&) noexcept = default;
JobJudge::~JobJudge() = default;

const JobStatus& JobJudge::update(const JobEvidence& evidence, const Now& now) {
  judge_->update(evidence, now);
  return judge_->status();
}

const JobStatus& JobJudge::status() const { return judge_->status(); }

}  // namespace whichrank::judge
