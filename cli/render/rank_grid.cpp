#include "cli/render/rank_grid.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/render/age.h"

namespace whichrank::cli {
namespace {

constexpr int kColumns = 64;
constexpr int kMostGridRows = 16;
constexpr int kCellsInBlock = 8;

struct Look {
  char sign;
  const char* colour;
};
// By RankGroup::State.
constexpr std::array<Look, 6> kLooks{{{'X', "1;31"}, {'L', "1;35"}, {'w', "33"}, {'-', "2"}, {'.', "32"}, {'?', "2"}}};

std::string styled(std::size_t look, std::string_view text, bool colour) {
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", kLooks.at(look).colour, text) : std::string(text);
}

std::string cells(const RankMap& map, bool colour) {
  int size = 0;
  for (const RankGroup& group : map) size = std::max(size, group.ranks.at(group.ranks.size() - 1).value_or(-1) + 1);
  int ranks_in_cell = 1;
  while (ranks_in_cell * kColumns * kMostGridRows < size) ranks_in_cell *= 2;
  std::vector<std::size_t> looks((size + ranks_in_cell - 1) / ranks_in_cell, kLooks.size() - 1);
  for (const RankGroup& group : map) {
    for (const int rank : group.ranks.ranks()) {
      if (rank >= size) continue;
      std::size_t& look = looks[rank / ranks_in_cell];
      look = std::min(look, static_cast<std::size_t>(group.state));
    }
  }
  std::string text;
  for (int cell = 0; cell < std::ssize(looks); ++cell) {
    if (cell % kColumns == 0) text += fmt::format("{}{:>6} ", cell == 0 ? "" : "\n", cell * ranks_in_cell);
    if (cell % kCellsInBlock == 0) text += ' ';
    text += styled(looks[cell], {&kLooks.at(looks[cell]).sign, 1}, colour);
  }
  if (ranks_in_cell > 1) text += fmt::format("\nEach cell shows the worst of {} ranks.", ranks_in_cell);
  return text.empty() ? "" : text + "\n\n";
}

std::string state_line(const TimedMap& map, WallTime now) {
  if (map.has_ended || map.state == "ended")
    return map.state == "failed" ? "The job has ended, and failed. `whichrank diagnose` says why.\n"
                                 : "The job has ended.\n";
  if (map.state.empty() && !map.groups.empty()) return "";
  if (map.state.empty()) return "The job's state is unknown. No rank has been seen yet.\n";
  if (map.state == "unknown") {
    return fmt::format("The job's state is unknown. {}{}\n", map.missing,
                       map.seen_at ? " It was last seen " + ago(*map.seen_at, now) + "." : "");
  }
  std::string line = map.state == "failed" ? "The job has failed" : "The job is " + map.state;
  if (!map.source.empty() && map.source != "none")
    line += map.source == "cluster" ? ", by its pods' states" : ", by its " + map.source;
  if (map.seen_at) line += ", as seen " + ago(*map.seen_at, now);
  return line + ".\n";
}

}  // namespace

std::string to_grid(const TimedMap& published, WallTime now, bool colour) {
  // A map without a time was never published, and only says why.
  const TimedMap map = published.at == WallTime() && published.groups.empty() ? published : as_of(published, now);
  std::string text = state_line(map, now);
  if (map.has_ended || map.state == "ended" || map.groups.empty()) return text;
  text += (text.empty() ? "" : "\n") + cells(map.groups, colour);
  for (const RankGroup& group : map.groups) {
    const auto look = static_cast<std::size_t>(group.state);
    text += fmt::format("{} {}{}",
                        styled(look, fmt::format("{} {:<7}", kLooks.at(look).sign, to_string(group.state)), colour),
                        name_of(group), group.where.empty() ? "" : ": " + group.where);
    if (group.state == RankGroup::State::unknown && group.last_heard)
      text += "; last heard " + ago(*group.last_heard, now);
    text += "\n";
  }
  return text;
}

}  // namespace whichrank::cli
