#include "cli/run/status_lines.h"

#include <fmt/core.h>

#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kMostRememberedPlaces = 1000;
// A pause at a place that the job has come back from is told again only once it is so much longer than before.
constexpr double kRetoldAtMultiple = 2;
constexpr Seconds kLeastRetoldPause = 10s;

// Without the rank, since in an uneven job each is late in turn. A verdict from dumps has only the waiters' line.
std::string place_of(const Verdict& verdict) {
  return heading_of(verdict) + (verdict.culprit_place.empty() ? verdict.waiting_code : verdict.culprit_place);
}

// A change of this is news.
std::string identity_of(const Verdict& verdict) {
  std::string identity = place_of(verdict);
  if (heading_of(verdict) == kPauseHeading) return identity;
  for (const Culprit& culprit : verdict.culprits) identity += to_text(culprit);
  return identity;
}

std::string one_line(const Verdict& verdict) {
  return fmt::format("{}: {}{}{}", heading_of(verdict), verdict.summary,
                     verdict.waiting_code.empty() ? "" : " Waiting at " + verdict.waiting_code + ".",
                     verdict.kind == VerdictKind::pause ? " No alarm yet." : "");
}

}  // namespace

StatusLines::StatusLines(const judge::JobMemory& memory, bool is_concluded)
    : is_concluded_(is_concluded && memory.standing) {
  if (!memory.standing || memory.standing->verdict->kind == VerdictKind::pause) return;
  const Verdict& verdict = *memory.standing->verdict;
  told_ = identity_of(verdict);
  told_kind_ = verdict.kind;
  is_inherited_ = true;
  began_ = memory.standing->began;
  concluded_culprits_ = verdict.culprits;
}

bool StatusLines::is_news(const Verdict& verdict, Seconds waited) const {
  if (verdict.kind != told_kind_) return true;
  if (identity_of(verdict) == told_ || (is_inherited_ && verdict.culprits == concluded_culprits_)) return false;
  const auto earlier = longest_pauses_.find(place_of(verdict));
  const bool is_routine = verdict.kind == VerdictKind::pause && earlier != longest_pauses_.end() &&
                          waited <= std::max(kRetoldAtMultiple * earlier->second, kLeastRetoldPause);
  if (is_routine) return false;
  if (told_.empty()) return true;
  // The culprit has moved within one wait. One that works passes through many places, so it must stay at this one.
  const bool is_told = told_in_wait_.contains(identity_of(verdict));
  if (verdict.kind == VerdictKind::stall && verdict.may_be_harmless) return verdict.has_stayed && !is_told;
  if (heading_of(verdict) != kPauseHeading) return verdict.has_stayed || !is_told;
  return verdict.has_stayed && (!is_told || !told_.starts_with(kPauseHeading));
}

void StatusLines::tell_verdict(const judge::JobStatus& status, const Now& now, std::vector<std::string>& lines) {
  const Verdict& verdict = *status.verdict();
  const WallTime began = status.waits_since ? now.to_wall(*status.waits_since) : status.memory.standing->began;
  if (is_concluded_ || !is_news(verdict, now.wall - began)) return;
  began_ = told_.empty() ? began : std::min(began_, began);
  if (verdict.kind == VerdictKind::stall && told_kind_ != VerdictKind::stall) {
    const Seconds still_for = status.still_for > 0s ? status.still_for : now.wall - began_;
    lines.push_back(
        fmt::format("The job has stood still for {:.0f} s.\n{}", still_for.count(), trim(to_text(verdict, false))));
  } else {
    lines.push_back(one_line(verdict));
  }
  told_ = identity_of(verdict);
  told_kind_ = verdict.kind;
  is_inherited_ = false;
  if (verdict.kind != VerdictKind::failure && told_in_wait_.size() < kMostRememberedPlaces)
    told_in_wait_[told_] = place_of(verdict);
}

// A verdict also goes when its evidence does, so only progress ends it here.
void StatusLines::tell_end_of_verdict(const judge::JobStatus& status, const Now& now, std::vector<std::string>& lines) {
  using Word = judge::JobState::Word;
  const bool goes_on = status.state.word() == Word::moving || status.state.word() == Word::idle;
  if (!goes_on || told_.empty()) return;
  const Seconds waited = now.wall - began_;
  lines.push_back(fmt::format("The job went on after {:.0f} s.", waited.count()));
  for (const auto& [identity, place] : std::exchange(told_in_wait_, {})) {
    if (longest_pauses_.size() < kMostRememberedPlaces || longest_pauses_.contains(place))
      longest_pauses_[place] = std::max(longest_pauses_[place], waited);
  }
  is_inherited_ = false;
  told_.clear();
  told_kind_ = VerdictKind::pause;
  is_concluded_ = false;
}

std::vector<std::string> StatusLines::update(const judge::JobStatus& status, const Now& now) {
  std::vector<std::string> lines;
  if (status.verdict() != nullptr) {
    tell_verdict(status, now, lines);
  } else {
    tell_end_of_verdict(status, now, lines);
  }
  if (status.slowdown && stragglers_ != status.slowdown->culprits) lines.push_back(one_line(*status.slowdown));
  stragglers_ = status.slowdown ? std::optional(status.slowdown->culprits) : std::nullopt;
  return lines;
}

bool StatusLines::conclude(const judge::JobStatus& status) {
  const Verdict* verdict = status.verdict();
  const bool was_concluded = std::exchange(is_concluded_, true);
  if (verdict == nullptr) return false;
  if (was_concluded && (verdict->culprits.empty() || verdict->culprits == concluded_culprits_)) return false;
  concluded_culprits_ = verdict->culprits;
  told_ = identity_of(*verdict);
  told_kind_ = verdict->kind;
  began_ = status.memory.standing->began;
  return true;
}

}  // namespace whichrank::cli
