#include "lib/judge/open_pause.h"

namespace whichrank::judge {

void OpenPause::see(const JobStatus& status) {
  using Word = JobState::Word;
  const Word word = status.state.word();
  if (word == Word::paused) {
    if (!first_) first_ = status.memory.standing;
    if (!first_with_culprit_ && !status.verdict()->culprits.empty()) first_with_culprit_ = status.memory.standing;
  } else if (word != Word::unknown && word != Word::ended) {
    *this = {};
  }
}

std::shared_ptr<const Verdict> OpenPause::found_before(WallTime stopped_at) const {
  if (first_with_culprit_ && first_with_culprit_->given_at < stopped_at) return first_with_culprit_->verdict;
  return first_ && first_->given_at < stopped_at ? first_->verdict : nullptr;
}

}  // namespace whichrank::judge
