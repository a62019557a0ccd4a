#include "cli/run/status_lines.h"

#include <fmt/core.h>

#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kMostRememberedPauses = 1000;

// A pause is the same as an earlier one if the same rank makes the others wait at the same line.
std::string identity_of(const Verdict& verdict) {
  return verdict.reason + (verdict.culprits.empty() ? "" : to_text(verdict.culprits.front())) + verdict.waiting_code;
}

std::string one_line(const Verdict& verdict) {
  return fmt::format(
      "{}: {}{}{}", verdict.reason, verdict.summary,
      verdict.waiting_code.empty() ? "" : " Waiting at " + verdict.waiting_code + ".",
      verdict.kind == VerdictKind::pause ? " No alarm yet: this may be a checkpoint, an evaluation or a compile." : "");
}

}  // namespace

StatusLines::StatusLines(const judge::JobMemory& memory, bool is_concluded)
    : is_concluded_(is_concluded && memory.standing) {
  if (!memory.standing || memory.standing->verdict->kind == VerdictKind::pause) return;
  const Verdict& verdict = *memory.standing->verdict;
  told_ = identity_of(verdict);
  told_kind_ = verdict.kind;
  began_ = memory.standing->began;
  concluded_culprits_ = verdict.culprits;
}

void StatusLines::tell_verdict(const judge::JobStatus& status, const Now& now, std::vector<std::string>& lines) {
  const Verdict& verdict = *status.verdict();
  const std::string identity = identity_of(verdict);
  const bool is_routine = verdict.kind == VerdictKind::pause && pauses_.contains(identity) &&
                          status.still_for <= status.memory.longest_pause;
  if (is_concluded_ || is_routine || (identity == told_ && verdict.kind == told_kind_)) return;
  began_ = status.memory.standing->began;
  if (verdict.kind == VerdictKind::stall && told_kind_ != VerdictKind::stall) {
    const Seconds still_for = status.still_for > 0s ? status.still_for : now.wall - began_;
    lines.push_back(
        fmt::format("The job has stood still for {:.0f} s.\n{}", still_for.count(), trim(to_text(verdict, false))));
  } else {
    lines.push_back(one_line(verdict));
  }
  told_ = identity;
  told_kind_ = verdict.kind;
}

// A verdict also goes when its evidence does, so only progress ends it here.
void StatusLines::tell_end_of_verdict(const judge::JobStatus& status, const Now& now, std::vector<std::string>& lines) {
  using Word = judge::JobState::Word;
  const bool goes_on = status.state.word() == Word::moving || status.state.word() == Word::idle;
  if (!goes_on || told_.empty()) return;
  lines.push_back(fmt::format("The job went on after {:.0f} s.", (now.wall - began_).count()));
  if (told_kind_ != VerdictKind::failure && pauses_.size() < kMostRememberedPauses) pauses_.insert(told_);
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
