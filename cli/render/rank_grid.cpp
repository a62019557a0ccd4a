#include "cli/render/rank_grid.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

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

}  // namespace

std::string to_grid(const RankMap& map, bool colour) {
  if (map.empty()) return "No rank has been seen yet.\n";
  std::string text = cells(map, colour);
  for (const RankGroup& group : map) {
    const auto look = static_cast<std::size_t>(group.state);
    text += fmt::format("{} {}{}\n",
                        styled(look, fmt::format("{} {:<7}", kLooks.at(look).sign, to_string(group.state)), colour),
                        name_of(group), group.where.empty() ? "" : ": " + group.where);
  }
  return text;
}

}  // namespace whichrank::cli
