#include "lib/evidence/exports/row_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "lib/evidence/limits.h"
#include "lib/evidence/mask.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kRowBlockBytes = 4 << 20;

// In a block, it is followed by its three texts.
struct StoredRow {
  TimeReadings time;
  std::int64_t number = 0;
  std::size_t text_size = 0;
  std::size_t pod_size = 0;
  std::size_t host_size = 0;
  bool is_line = false;
};

std::vector<ExportRow> rows_in_block(std::string_view block) {
  std::vector<ExportRow> rows;
  const auto take = [&](std::size_t size) {
    const std::string_view bytes = block.substr(0, size);
    block.remove_prefix(size);
    return bytes;
  };
  while (!block.empty()) {
    StoredRow stored;
    std::memcpy(&stored, take(sizeof stored).data(), sizeof stored);  // NOLINT(*-stringview-data-usage): has a size
    rows.push_back({.text = std::string(take(stored.text_size)),
                    .pod = std::string(take(stored.pod_size)),
                    .host = std::string(take(stored.host_size)),
                    .time = stored.time,
                    .number = stored.number,
                    .is_line = stored.is_line});
  }
  return rows;
}

}  // namespace

Result<> RowStore::add(const ExportRow& row) {
  follow_time(row);
  follow_tracebacks(row.text);
  const StoredRow stored{row.time, row.number, row.text.size(), row.pod.size(), row.host.size(), row.is_line};
  block_.append(reinterpret_cast<const char*>(&stored), sizeof stored).append(row.text).append(row.pod) += row.host;
  if (block_.size() < kRowBlockBytes || !open_store_) return {};
  if (!store_) {
    Result<std::unique_ptr<BlockStore>> opened = open_store_();
    if (!opened) return opened.error();
    store_ = std::move(*opened);
  }
  if (const Result<> added = store_->add(block_); !added) return added.error();
  ++stored_blocks_;
  block_.clear();
  return {};
}

void RowStore::follow_time(const ExportRow& row) {
  has_records_ = has_records_ || !row.is_line;
  if (odd_time_.empty() && !row.odd_time.empty())
    odd_time_ = fmt::format("'{}' on line {}", quote(row.odd_time, kMaxField), row.number);
  if (!is_a_time(row.time)) return;
  for (std::size_t i = 0; i < courses_.size(); ++i) {
    Course& course = courses_.at(i);
    const std::optional<WallTime> time = row.time.at(i);
    course.fits = course.fits && time;
    if (!time) continue;
    course.earliest = std::min(course.earliest.value_or(*time), *time);
    course.latest = std::max(course.latest, time);
    if (course.last.size() > kMaxPodsInFile) course.last.clear();
    WallTime& last = course.last.try_emplace(row.pod.empty() ? row.host : row.pod, *time).first->second;
    course.forwards += *time > last ? 1 : 0;
    course.backwards += *time < last ? 1 : 0;
    last = *time;
  }
}

// A spreadsheet may round all times to one minute. Python's tracebacks then still show the order.
void RowStore::follow_tracebacks(std::string_view text) {
  const bool is_header = text.ends_with("Traceback (most recent call last):");
  const bool is_frame = contains(text, "  File \"");
  traceback_balance_ += (is_frame && after_header_ ? 1 : 0) - (is_header && after_frame_ ? 1 : 0);
  after_header_ = is_header;
  after_frame_ = is_frame;
}

// The reading under which every date exists, or else that under which the log covers less time.
std::size_t RowStore::reading() const {
  if (courses_[0].fits != courses_[1].fits) return courses_[0].fits ? 0 : 1;
  return courses_[1].span() < courses_[0].span() ? 1 : 0;
}

bool RowStore::guessed_month_first() const {
  const auto& [month_first, day_first] = courses_;
  return month_first.fits && day_first.fits && month_first.span() == day_first.span() &&
         month_first.earliest != day_first.earliest;
}

bool RowStore::is_newest_first() const {
  const Course& course = courses_.at(reading());
  return course.backwards != course.forwards ? course.backwards > course.forwards : traceback_balance_ < 0;
}

Result<> RowStore::check_order() const {
  constexpr std::size_t kFewSteps = 8;
  const Course& course = courses_.at(reading());
  if (!course.earliest && !odd_time_.empty() && traceback_balance_ == 0)
    return Error{"the time " + odd_time_ + " was not understood, so neither is the order of its lines"};
  const auto [fewer, more] = std::minmax(course.forwards, course.backwards);
  if (has_records_ && fewer >= kFewSteps && 3 * fewer > more)
    return Error{"its rows are not in the order of time; export them sorted by time"};
  return {};
}

Result<> RowStore::replay(const std::function<bool(const ExportRow&, std::optional<WallTime>)>& visit) const {
  const bool backwards = is_newest_first();
  const std::size_t dates = reading();
  for (std::size_t step = 0; step <= stored_blocks_; ++step) {
    const std::size_t index = backwards ? stored_blocks_ - step : step;
    const Result<std::string> block = index < stored_blocks_ ? store_->read(index) : block_;  // the last is in memory
    if (!block) return block.error();
    std::vector<ExportRow> rows = rows_in_block(*block);
    if (backwards) std::ranges::reverse(rows);
    for (const ExportRow& row : rows) {
      if (!visit(row, row.time.at(dates))) return {};
    }
  }
  return {};
}

}  // namespace whichrank::diagnosis
