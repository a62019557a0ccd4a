#include "lib/evidence/decode/wrapping.h"

#include <algorithm>
#include <set>

#include "lib/evidence/decode/stamps.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kNarrowest = 40;
constexpr std::size_t kNarrowestAtWords = 72;  // short lines of like length would pass for wrapped ones
constexpr std::size_t kWidest = 400;

std::size_t columns(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

std::string shape(std::string_view text) {
  std::string shape(text);
  std::replace_if(shape.begin(), shape.end(), is_digit, '0');
  return shape;
}

bool starts_record(std::string_view whole, std::string_view line) {
  constexpr std::size_t kAlike = 7;
  if (stamp_size(line) > 0 || line.starts_with("[rank") || line.starts_with("[pod/")) return true;
  if (line.starts_with("Traceback (") || line.starts_with("  File \"")) return true;
  const std::string_view start = line.substr(0, kAlike);
  return start != "       " && shape(start) == shape(whole.substr(0, kAlike));
}

// Rules and tables fill their width without being broken.
bool is_drawing(std::string_view line) {
  return line.ends_with('|') || line.ends_with("-+") || line.ends_with("│") ||
         line.find_first_not_of(line.front()) == std::string_view::npos;
}

std::size_t distinct_endings(const std::vector<std::string_view>& pieces) {
  std::set<std::string> endings;
  for (const std::string_view piece : pieces) endings.insert(shape(piece.substr(piece.size() - 12)));
  return endings.size();
}

}  // namespace

bool Wrapping::continues(std::string_view whole, std::string_view piece, std::string_view next) const {
  if (piece.size() < kNarrowest / 2 || next.empty()) return false;
  if (kind_ == Kind::at_column) {
    if (piece.size() < width_ || (piece.size() > width_ && columns(piece) != width_)) return false;
  } else {
    const std::string_view word = next.substr(0, next.find(' '));
    // Bytes are quicker to count than columns, and never fewer.
    if (word.empty() || piece.size() + 1 + word.size() <= width_) return false;
    if (columns(piece) + 1 + columns(word) <= width_) return false;
    if (kind_ == Kind::after_space && !piece.ends_with(' ') && columns(piece) != width_) return false;
    if (kind_ == Kind::in_place_of_space && word.ends_with("Error:") && !piece.ends_with(':')) return false;
  }
  return !is_drawing(piece) && !starts_record(whole, next);
}

std::string_view Wrapping::joint(std::string_view piece) const {
  const bool at_hyphen = piece.ends_with('-') && !piece.ends_with(" -");
  return kind_ == Kind::in_place_of_space && !at_hyphen ? " " : "";
}

std::vector<std::string_view> Wrapping::broken(const std::vector<std::string_view>& lines) const {
  std::vector<std::string_view> pieces;
  for (std::size_t i = 0, first = 0; i + 1 < lines.size(); ++i) {
    if (continues(lines[first], lines[i], lines[i + 1])) {
      pieces.push_back(lines[i]);
    } else {
      first = i + 1;
    }
  }
  return pieces;
}

Wrapping Wrapping::learn(const std::vector<std::string_view>& lines) {
  Wrapping wrapping;
  for (const std::string_view line : lines) {
    if (line.size() > wrapping.width_) wrapping.width_ = std::max(wrapping.width_, columns(line));
    if (wrapping.width_ > kWidest) return {};
  }
  const std::size_t width = wrapping.width_;
  if (width < kNarrowest) return {};
  const auto is_full = [&](std::string_view line) {
    return line.size() >= width && columns(line) == width && !is_drawing(line);
  };
  const auto full = static_cast<std::size_t>(std::count_if(lines.begin(), lines.end(), is_full));

  const auto at_column = wrapping.broken(lines);
  wrapping.kind_ = Kind::after_space;
  const auto after_space = wrapping.broken(lines);
  wrapping.kind_ = Kind::in_place_of_space;
  const auto at_words = wrapping.broken(lines);

  // Lines that were cut, not wrapped, are full too, but a new record follows them.
  const bool usual_width = width >= kNarrowestAtWords && (width % 20 == 0 || width == 132);
  if (distinct_endings(at_column) >= (usual_width ? 1U : 2U) && 2 * at_column.size() > full &&
      3 * at_column.size() >= 2 * at_words.size()) {
    wrapping.kind_ = Kind::at_column;
    return wrapping;
  }
  if (width < kNarrowestAtWords) return {};
  if (distinct_endings(after_space) >= 2 && 4 * after_space.size() >= 3 * at_words.size()) {
    wrapping.kind_ = Kind::after_space;
  } else if (distinct_endings(at_words) < 3 || 10 * at_words.size() < lines.size()) {
    return {};
  }
  return wrapping;
}

}  // namespace whichrank::diagnosis
