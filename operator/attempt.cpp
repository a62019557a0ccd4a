#include "operator/attempt.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "lib/model/text.h"
#include "operator/publication.h"

namespace whichrank::op {
namespace {

// Silence is evidence only if it was seen this long after the first failure, when the other victims have spoken.
constexpr double kSettleSeconds = 2;
constexpr double kRejudgeSeconds = 1;
constexpr double kFindLeaderSeconds = 20;    // sidecars back off while nobody leads
constexpr double kGoneMemberSeconds = 3600;  // its peers may wait for it through a 30-minute timeout
constexpr double kIdleSeconds = 120;
constexpr std::size_t kSmallJob = 32;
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
  if (has_verdict() && pod.created > published_->at) return false;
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
  if (!pod.deleting || !has_verdict()) {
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
    const bool is_awaited = failing_since_ && (!has_verdict() || published_->live) && !is_fresh(member);
    return {.again_in = is_awaited ? static_cast<int>(kSettleSeconds) + 1 : heartbeat_seconds(),
            .guidance = failing_since_ ? Guidance{.sample = false} : stall_watch_.guidance(),
            .hang_up = members_.size() >= kHugeJob};
  }
  const bool is_large = members_.size() > kSmallJob;
  const bool fate_unknown = !pod.work_ended && !pod.peer.finished;
  const bool failing = failing_since_ || jobs::is_failure(pod.state.fate);
  bool unpublished = failing && has_news_;
  if (has_verdict() && (!published_->live || ended_)) {
    const bool is_current = member.noticed_revision == revision_ && pod.diagnosis_hash == member.notice_hash;
    unpublished = !is_current && (!is_large || published_->notice.blames(pod.state.pod));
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

// The same on every replica that knows the same pods.
std::string Attempt::derived_name() const {
  const auto first = std::min_element(members_.begin(), members_.end(), [](const auto& a, const auto& b) {
    return a.second.pod.created < b.second.pod.created;
  });
  std::string stem;
  for (const unsigned char c : job_.name.substr(0, 50))
    stem += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '-';
  stem.erase(0, stem.find_first_not_of('-'));
  return fmt::format("{}-{:08x}", stem.empty() ? "job" : stem, stable_hash(first->first) >> 32);
}

void Attempt::adopt(const Surroundings& around) {
  if (published_ || members_.empty()) return;
  const auto take = [&](const std::string& name, double not_before) {
    const Published* found = around.find_diagnosis(kube_namespace_, name);
    if (found == nullptr || found->at < not_before) return false;  // a label that was copied from an earlier pod
    name_ = name;
    published_ = *found;
    ++revision_;
    return true;
  };
  for (const auto& [uid, member] : members_) {
    if (!member.pod.verdict_label.empty() && take(member.pod.verdict_label, member.pod.created)) return;
  }
  take(derived_name(), 0);
}

void Attempt::write_diagnosis(bool is_news, Writes& writes) const {
  const DiagnosisHeader header{kube_namespace_, name_, job_, static_cast<std::int64_t>(members_.size())};
  writes.push_back({.verb = own_verdict_ ? Write::Verb::apply : Write::Verb::merge_patch,
                    .priority = Write::Priority::diagnosis,
                    .key = "diagnosis/" + kube_namespace_ + "/" + name_,
                    .path = kube::object_path(kDiagnosisApi, kube_namespace_, "diagnoses", name_),
                    .body = own_verdict_ ? diagnosis_object(header, *own_verdict_, *published_)
                                         : withdrawal_patch(header, *published_),
                    .notify = is_news});
}

void Attempt::decide(const Surroundings& around, const Now& now, Writes& writes) {
  has_news_ = false;
  judged_at_ = now.steady;
  if (ended_) return;
  Judgement judgement = judge_members(members_, [&](const Member& member) { return is_fresh(member); }, around);
  if (!judgement.verdict.failed()) return;
  // An earlier leader may have heard pods that have ended since.
  if (has_verdict() && !published_->live && !own_verdict_ && judgement.digests <= published_->digests) return;
  jobs::Notice notice = jobs::notice_of(to_json(judgement.verdict));
  publish(std::move(judgement), std::move(notice), around, now, writes);
}

void Attempt::publish(Judgement judgement, jobs::Notice notice, const Surroundings& around, const Now& now,
                      Writes& writes) {
  const bool is_same = published_ && !published_->withdrawn && notice.gist == published_->notice.gist &&
                       notice.tentative == published_->notice.tentative;
  if (is_same && notice == published_->notice && judgement.digests <= published_->digests) return;
  if (!is_same && !notice.tentative) around.tallies.verdict(judgement.verdict);
  // A large job's pods are not all rewritten for better wording.
  const bool matters =
      !is_same || notice.owner != published_->notice.owner || notice.certainty != published_->notice.certainty;
  if (matters || members_.size() <= kSmallJob) ++revision_;

  if (name_.empty()) name_ = derived_name();
  const double at = has_verdict() ? published_->at : now.wall;
  published_ = Published{.notice = std::move(notice),
                         .digests = judgement.digests,
                         .at = at,
                         .expires = now.wall + around.policy.diagnosis_seconds,
                         .live = !failing_since_};
  own_verdict_ = std::move(judgement.verdict);
  if (has_verdict()) write_diagnosis(!is_same, writes);
}

void Attempt::watch_for_stall(const Surroundings& around, const Now& now, Writes& writes) {
  const bool has_changed = stall_watch_.update(members_, around, now);
  if (published_ && !published_->withdrawn && !ended_ && has_recovered(now)) withdraw(writes);
  if (stall_watch_.is_alarm() && has_verdict()) end_if_wanted(around, writes);
  if (!has_changed || !stall_watch_.verdict()) return;
  adopt(around);
  jobs::Notice notice = jobs::notice_of(to_json(*stall_watch_.verdict()));
  notice.tentative = !stall_watch_.is_alarm();
  if (notice.tentative && has_verdict()) return;  // an earlier leader's alarm stands
  publish({*stall_watch_.verdict()}, std::move(notice), around, now, writes);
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
  if (!published_->live) {
    return own_verdict_ && all([&](const Member& member) {
             return succeeded(member) || (member.pod.state.fate == PodFate::running && member.is_running() &&
                                          member.report && !member.report->failed);
           });
  }
  if (published_->notice.tentative) return !stall_watch_.verdict();
  // The time of an earlier leader's alarm is known to the second.
  const double raised_at = now.steady - (now.wall - published_->at) + 1;
  const bool moved = own_verdict_ ? !stall_watch_.verdict() : stall_watch_.last_move() > raised_at;
  return moved || all(succeeded);
}

void Attempt::withdraw(Writes& writes) {
  const bool has_object = has_verdict();
  published_->withdrawn = true;
  announced_gist_.clear();
  ++revision_;
  if (has_object) write_diagnosis(true, writes);
}

void Attempt::plan(const Surroundings& around, const Now& now, Writes& writes) {
  if (has_failure(around, now)) {
    if (!failing_since_) has_news_ = true;
    failing_since_ = failing_since_.value_or(now.steady);
    adopt(around);
    if (has_news_ && is_ready(around, now)) decide(around, now, writes);
    if (!published_ || !published_->live || ended_) stall_watch_.abandon();
  } else {
    failing_since_.reset();
    watch_for_stall(around, now, writes);
  }
  plan_pods(now, writes);

  // Events have names that repeat, so a later leader may safely post them again, while they are still fresh.
  if (has_verdict() && (own_verdict_ || now.wall - published_->at < 600) &&
      std::exchange(announced_gist_, published_->notice.gist) != announced_gist_) {
    plan_events(members_, kube_namespace_, job_, name_, published_->notice, writes);
  }
}

void Attempt::plan_pods(const Now& now, Writes& writes) {
  const std::optional<diagnosis::Straggler> straggler = stall_watch_.stalls().straggler();
  for (auto& [uid, member] : members_) {
    if (member.gone_since) continue;
    plan_straggler(member, straggler, writes);
    const jobs::Pod& pod = member.pod;
    // An annotation without a label is of a pause, perhaps one that an earlier leader saw.
    const bool is_left_over = pod.verdict_label.empty() && pod.diagnosis_hash != stable_hash("") &&
                              member.notice_hash == 0 && stall_watch_.guidance().sample == false;
    if (!published_ && is_left_over) plan_notice(member, name_, {}, false, now, writes);
    if (!published_ || std::exchange(member.noticed_revision, revision_) == revision_) continue;
    // Every checkpoint of a large job would otherwise cost two writes for each of its pods.
    const bool shown = !published_->notice.tentative || members_.size() <= kSmallJob ||
                       published_->notice.blames(pod.state.pod) || pod.state.index == 0;
    plan_notice(member, name_, *published_, shown, now, writes);
  }
}

void Attempt::forget_plans() {
  published_.reset();
  own_verdict_.reset();
  failing_since_.reset();
  stall_watch_ = {};
  announced_gist_.clear();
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
  if (is_over) own_verdict_.reset();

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
