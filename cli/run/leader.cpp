#include "cli/run/leader.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kRecordingLimit = 32 << 20;
constexpr std::size_t kMostToldNotes = 1000;
constexpr Seconds kMapLifetime = 10s;  // it is written every second
// The judge takes a member for silent once its report is 3 s late.
constexpr Seconds kWaitForSilentPeer = kMemberHeartbeat + 3.2s;
constexpr Seconds kTimeToFindLeader = 0.6s;  // a member counts once it has seen whose run it is in
// A member whose command has failed waits for the verdict only a little longer than this.
constexpr Seconds kWaitForRevision = 3.5s;

judge::JudgePolicy policy_of(const Leader::Setup& setup) {
  // No command can print the output again.
  return {.alarm_seconds = setup.alarm_seconds, .print_commands = {{"stdout", ""}, {"stderr", ""}}};
}

judge::JobMemory memory_of(const Leader::Setup& setup) {
  return setup.inherited ? setup.inherited->memory : judge::JobMemory();
}

// The shell has the exit code already.
bool says_only_how_it_exited(const Verdict& verdict) {
  const bool is_of_exit = verdict.reason == reasons::kUnrecognized || verdict.reason == reasons::kProcessKilled ||
                          verdict.reason == reasons::kProcessCrashed;
  return is_of_exit && std::ranges::none_of(verdict.evidence, [](const Evidence& item) { return item.line > 0; });
}

}  // namespace

Leader::Leader(const Setup& setup, const Now& now)
    : output_(setup.output),
      record_(setup.record),
      events_(setup.events),
      began_at_(now.steady),
      judge_(setup.catalogue, policy_of(setup), memory_of(setup), now),
      recorder_(setup.run, kRecordingLimit),
      lines_(memory_of(setup), setup.inherited && setup.inherited->is_concluded) {
  if (events_ != nullptr && !setup.inherited) events_->replace("");
  if (record_ == nullptr) return;
  if (setup.inherited) recorder_.continue_from(read_file(setup.record_path, kRecordingLimit).value_or(""));
  recorder_.begin(policy_of(setup), memory_of(setup), now);
}

judge::JobEvidence Leader::collect_evidence(bool can_compare_times, const Now& now) {
  judge::JobEvidence evidence{.heartbeat = kMemberHeartbeat};
  bool spans_nodes = false;
  for (HeardMember& member : std::views::values(members_)) {
    const auto& activity = member.evidence().activity;
    if (member.process().exit_code && now.steady - activity->at() >= kMemberHeartbeat) member.renew_last_counts(now);
    if (activity) {
      has_seen_ranks_ |= !activity->activity().ranks.empty();
      tell_once(activity->activity().unwatched);
    }
    spans_nodes |= member.process().node != members_.begin()->second.process().node;
    evidence.pods.push_back(member.evidence());
  }
  if (!is_alone()) evidence.clock_error = kFileTimeError;
  if (!is_alone() && !can_compare_times) {
    evidence.clock_error = Seconds::max();
    if (spans_nodes) tell_once("Stragglers are not looked for, because a node's clock is not synchronised.");
  }
  return evidence;
}

void Leader::judge(bool can_compare_times, bool is_final, const Now& now) {
  judge::JobEvidence evidence = collect_evidence(can_compare_times, now);
  evidence.is_final = is_final;
  const judge::JobStatus& status = judge_.update(evidence, now);
  if (record_ != nullptr) {
    recorder_.add(evidence, now, status);
    recording::Recorder::Change change = recorder_.take_change();
    change.replaces ? record_->replace(std::move(change.bytes)) : record_->append(change.bytes);
  }
  if (events_ != nullptr) events_->append(event_lines_.next(status, now));
  tell(status, is_final, now);
}

void Leader::tell(const judge::JobStatus& status, bool is_final, const Now& now) {
  std::optional<int> exit_code;
  for (const HeardMember& member : std::views::values(members_)) {
    const judge::LocalProcess& process = member.process();
    const bool is_of_this_epoch = process.ended_at >= status.memory.epoch_of(process.name) || is_final;
    if (process.exit_code.value_or(0) != 0 && is_of_this_epoch) exit_code = process.exit_code;
  }
  if (!exit_code) {
    failure_heard_at_.reset();
    if (is_shutting_down_ && status.verdict() != nullptr && status.verdict()->kind == VerdictKind::pause) return;
    for (const std::string& line : lines_.update(status, now)) output_.say(line);
    return;
  }
  if (!failure_heard_at_) failure_heard_at_ = now.steady;
  const bool has_waited = now.steady - *failure_heard_at_ >= kWaitForRevision;
  const bool is_settled = status.phase == judge::Phase::failed && (!status.is_revising || has_waited);
  if (is_final || is_settled) {
    const bool is_first = !lines_.is_concluded();
    if (lines_.conclude(status) || (is_first && status.verdict() == nullptr)) tell_conclusion(status, *exit_code);
  } else if (!status.is_failing()) {
    for (const std::string& line : lines_.update(status, now)) output_.say(line);
  }
}

void Leader::tell_conclusion(const judge::JobStatus& status, int exit_code) {
  const std::string missed = output_.what_was_missed();
  if (status.verdict() == nullptr) {
    if (has_seen_ranks_ && !status.was_stopped && !missed.empty())
      output_.say(fmt::format("The job exited with {}. {}", exit_code, missed));
    return;
  }
  Verdict verdict = *status.verdict();
  if (is_alone() && !has_seen_ranks_ && says_only_how_it_exited(verdict)) return;
  if (!missed.empty()) verdict.notes.push_back(missed);
  output_.say(std::string(trim(to_text(verdict, false))));
}

void Leader::tell_once(const std::string& note) {
  if (!note.empty() && notes_.size() < kMostToldNotes && notes_.insert(note).second) output_.say(note);
}

bool Leader::awaits_peers(SteadyTime ended_at, SteadyTime now) const {
  if (!members_.contains("") && now < began_at_ + kTimeToFindLeader) return true;
  return std::ranges::any_of(std::views::values(members_), [&](const HeardMember& member) {
    if (member.process().exit_code) return false;
    const SteadyTime heard_at = member.evidence().heard_at.value_or(now);
    return heard_at > ended_at ? now < ended_at + kWaitForPeers : now < heard_at + kWaitForSilentPeer;
  });
}

bool Leader::have_all_ended() const {
  return std::ranges::all_of(members_,
                             [](const auto& member) { return member.second.process().exit_code.has_value(); });
}

LeaderState Leader::state() const {
  const judge::JobStatus& status = judge_.status();
  return {.memory = status.memory,
          .has_trouble = status.verdict() != nullptr || status.is_failing(),
          .is_concluded = lines_.is_concluded()};
}

TimedMap Leader::map(const Now& now) const {
  const judge::JobStatus& status = judge_.status();
  const std::optional<SteadyTime> seen_at = status.state.seen_at();
  return {.groups = status.ranks,
          .at = now.wall,
          .expires = now.wall + kMapLifetime,
          .state = std::string(to_string(status.state.word())),
          .source = std::string(to_string(status.state.source())),
          .seen_at = seen_at ? std::optional(now.to_wall(*seen_at)) : std::nullopt,
          .missing = status.state.missing()};
}

}  // namespace whichrank::cli
