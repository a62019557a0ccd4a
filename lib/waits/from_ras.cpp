#include "lib/waits/from_ras.h"

#include <tuple>

namespace whichrank::waits {

std::optional<RasSuspect> agreed_suspect(std::span<const RasSample* const> samples) {
  const auto identity = [](const RasSuspect& s) { return std::tie(s.state, s.pid, s.address, s.operation); };
  std::optional<RasSuspect> agreed;
  for (const RasSample* sample : samples) {
    if (sample->suspects.size() != 1) return std::nullopt;
    const RasSuspect& suspect = sample->suspects.front();
    if (agreed && identity(*agreed) != identity(suspect)) return std::nullopt;
    if (!agreed || !agreed->rank) agreed = suspect;
  }
  return agreed;
}

RankPosition position_from_ras(const RasSuspect& suspect, bool is_waiting, bool uses_transfers) {
  const bool is_behind = suspect.state == RasSuspect::State::behind;
  // RAS counts no send or receive.
  return {.rank = suspect.rank.value_or(-1),
          .answers = is_behind,
          .is_waiting = is_waiting,
          .may_wait_unseen = is_behind && uses_transfers};
}

}  // namespace whichrank::waits
