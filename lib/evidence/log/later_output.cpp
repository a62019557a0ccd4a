#include "lib/evidence/log/later_output.h"

#include <algorithm>

#include "lib/evidence/decode/stamps.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::int64_t kSourceLinesOfFrame = 4;
// Lines this soon after an error may be the rest of its message, or output that a dying process flushed.
constexpr Seconds kRestOfError = 2s;

bool has_words(std::string_view line) {
  return std::ranges::any_of(line, [](char c) { return is_letter(c) || is_digit(c) || (c & 0x80) != 0; });
}

}  // namespace

void LaterOutput::read(const Batch& batch, std::size_t first, std::size_t end, std::int64_t order,
                       std::optional<WallTime> read_at) {
  std::size_t found = 0;
  for (std::size_t i = end; i-- > first && found < kLinesPastError;) {
    const std::int64_t line_order = order + static_cast<std::int64_t>(i);
    if (line_order <= source_code_until_) break;
    const Batch::Line& line = batch.lines()[i];
    if (!has_words(batch.text(line))) continue;
    last_line_ = std::max(last_line_, line_order);

    std::optional<WallTime> time = parse_stamp(line.stamp());
    if (!time) time = read_at;
    if (!time || !last_error_at_ || *time <= *last_error_at_ + kRestOfError) break;
    if (found++ == 0) late_line_at_ = time;
    late_lines_.front() = line_order;
    std::ranges::sort(late_lines_);
  }
}

void LaterOutput::on_frame(std::int64_t order) { source_code_until_ = order + kSourceLinesOfFrame; }

void LaterOutput::on_error(std::int64_t order, std::optional<WallTime> time) {
  last_line_ = order;
  source_code_until_ = -1;
  last_error_at_ = time;
}

OutputAfterError LaterOutput::after(std::int64_t order) const {
  return {.is_none = last_line_ <= order, .until = late_lines_.front() > order ? late_line_at_ : std::nullopt};
}

}  // namespace whichrank::diagnosis
