#include "cli/run/run_judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "lib/base/text.h"
#include "lib/diagnosis/judge.h"

namespace whichrank::cli {
namespace {

constexpr double kPauseMargin = 1.5;
constexpr std::size_t kMostRemembered = 1000;
// Members' clocks are compared by file times, which move in ticks of up to this length.
constexpr Seconds kFileTimeError = 10ms;

stall::ReportedActivity reported_by(const Member& member, const Now& now) {
  Activity activity = member.activity.value_or(Activity{.at = now.wall});
  if (member.exit_code) {
    activity.at = now.wall;
    activity.still_for.reset();
    for (RankActivity& rank : activity.ranks) {
      rank.has_exited = true;
      rank.stack.reset();
    }
  }
  activity.sent_at = activity.at;
  const SteadyTime at = now.to_steady(activity.at);
  stall::ReportedActivity reported;
  reported.set(std::move(activity), at);
  return reported;
}

// A pause is the same as an earlier one if the same rank makes the others wait at the same line.
std::string identity_of(const Verdict& verdict) {
  return verdict.reason + (verdict.culprits.empty() ? "" : to_text(verdict.culprits.front())) + verdict.waiting_code;
}

}  // namespace

void RunJudge::tell_stall(const judge::JobActivity::Stall& stall, SteadyTime now, std::vector<std::string>& lines) {
  const Verdict& verdict = stall.verdict;
  stalls_.hold(verdict.culprits, stall.held_for, now, stall.work);
  const std::string identity = identity_of(verdict);
  if (!alarmed_ && stalls_.is_alarm(options_.alarm_seconds)) {
    alarmed_ = true;
    told_ = identity;
    lines.push_back(fmt::format("The job has stood still for {:.0f} s.\n{}", stall.held_for.count(),
                                trim(to_text(verdict, false))));
  }
  const bool is_routine = pauses_.contains(identity) && stall.held_for < kPauseMargin * stalls_.longest_pause();
  if (is_routine || identity == told_) return;
  told_ = identity;
  lines.push_back(fmt::format("{}: {}{}{}", verdict.reason, verdict.summary,
                              verdict.waiting_code.empty() ? "" : " Waiting at " + verdict.waiting_code + ".",
                              alarmed_ ? "" : " No alarm yet: this may be a checkpoint, an evaluation or a compile."));
}

void RunJudge::tell_end_of_stall(SteadyTime now, std::vector<std::string>& lines) {
  const Seconds before = stalls_.paused_seconds();
  stalls_.resume(now);
  alarmed_ = false;
  if (told_.empty()) return;
  lines.push_back(fmt::format("The job went on after {:.0f} s.", (stalls_.paused_seconds() - before).count()));
  if (pauses_.size() < kMostRemembered) pauses_.insert(told_);
  told_.clear();
}

void RunJudge::tell_once(const std::string& note, std::vector<std::string>& lines) {
  if (!note.empty() && notes_.size() < kMostRemembered && notes_.insert(note).second) lines.push_back(printable(note));
}

std::vector<std::string> RunJudge::update(const Members& members, const Now& now) {
  std::vector<std::string> lines;
  std::deque<stall::ReportedActivity> reports;
  std::vector<stall::PodActivity> nodes;
  stall::JobContext context{.may_idle = options_.is_service};
  const auto is_elsewhere = [&](const Member& member) { return member.node != members.begin()->second.node; };
  if (members.size() > 1) context.clock_error = kFileTimeError;
  if (std::ranges::any_of(std::views::values(members), is_elsewhere) &&
      !std::ranges::all_of(std::views::values(members), &Member::has_known_clock)) {
    context.clock_error = Seconds::max();
    tell_once("Stragglers are not looked for, because a node's clock is not synchronised.", lines);
  }
  for (const Member& member : std::views::values(members)) {
    const bool is_known = member.exit_code || is_heard(member);
    nodes.push_back({.reported = is_known ? &reports.emplace_back(reported_by(member, now)) : nullptr,
                     .node = members.size() > 1 ? std::string_view(member.node) : ""});
    if (member.printed_at)
      context.printed_at = std::max(context.printed_at, std::optional(now.to_steady(*member.printed_at)));
    if (member.activity) tell_once(member.activity->unwatched, lines);
  }
  activity_.update(catalogue_, nodes, context, "", now.steady);

  if (activity_.stall()) {
    tell_stall(*activity_.stall(), now.steady, lines);
  } else if (activity_.is_seen()) {
    tell_end_of_stall(now.steady, lines);
  }

  const std::optional<stall::Lateness>& lateness = activity_.lateness();
  if (lateness && late_ != std::pair(lateness->who, lateness->side))
    lines.push_back("Straggler: " + to_text(*lateness));
  late_.reset();
  if (lateness) late_.emplace(lateness->who, lateness->side);
  if (const auto straggler = stalls_.straggler(); straggler && often_awaited_ != straggler->who) {
    often_awaited_ = straggler->who;
    lines.push_back("Straggler: " + straggler->sentence);
  }
  return lines;
}

Verdict judge_failure(const diagnosis::Catalogue& catalogue, const Members& members) {
  std::vector<Digest> digests;
  for (const Member& member : std::views::values(members)) {
    if (member.digest) digests.push_back(*member.digest);
  }
  // No command can print the output again.
  return diagnosis::judge(catalogue, digests, {}, {{"stdout", ""}, {"stderr", ""}});
}

}  // namespace whichrank::cli
