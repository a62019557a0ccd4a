#include "lib/recording/recorder.h"

#include <fmt/core.h>

#include "lib/recording/changes.h"

namespace whichrank::recording {
namespace {

constexpr Seconds kRetryInterval = 60s;
// As shares of the limit: a part ends at a quiet moment once it has grown by an eighth, and at any moment by a half.
constexpr std::size_t kQuietPartsInLimit = 8;
constexpr std::size_t kLongestPartsInLimit = 2;

std::string now_field(const Now& now) {
  return fmt::format(R"("now":[{},{}])", now.steady.time_since_epoch().count(), unix_seconds(now.wall));
}

std::string judge_object(const judge::JudgePolicy& policy, const judge::JobMemory& memory) {
  return dump_json({{"policy", to_json(policy)}, {"memory", to_json(memory)}});
}

}  // namespace

Recorder::Recorder(const std::string& job, std::size_t limit)
    : header_(fmt::format("{}{},\"whichrank\":\"{}\",\"job\":{}}}\n", kFirstBytes, kFormatVersion, WHICHRANK_VERSION,
                          dump_json(job))),
      limit_(std::min(limit, kLargestRecording)),
      size_(header_.size()) {}

void Recorder::continue_from(std::string_view earlier) {
  if (!earlier.starts_with(header_)) return;
  earlier.remove_prefix(header_.size());
  for (std::size_t end = 0; (end = earlier.find('\n')) != std::string_view::npos; earlier.remove_prefix(end + 1)) {
    const std::string_view line = earlier.substr(0, end + 1);
    if (line.starts_with(R"({"begin")") || line.starts_with(R"({"resume")")) parts_.emplace_back();
    append(line);
  }
  drop_oldest();
}

void Recorder::begin(const judge::JudgePolicy& policy, const judge::JobMemory& memory, const Now& now) {
  policy_ = policy;
  last_ = {};
  retry_at_.reset();
  begin_part(fmt::format("{{\"begin\":{},{}}}\n", judge_object(policy, memory), now_field(now)));
  drop_oldest();
}

void Recorder::add(const judge::JobEvidence& evidence, const Now& now, const judge::JobStatus& status) {
  if (retry_at_) {
    if (now.steady >= *retry_at_) resume(evidence, now, status.memory);
  } else if (const std::optional<std::string> changes = encode_changes(last_, evidence, limit_ / 2)) {
    append(fmt::format("{{{}{}}}\n", now_field(now), *changes == "{}" ? "" : ",\"evidence\":" + *changes));
    last_ = evidence;
    const bool is_quiet = status.verdict() == nullptr && status.phase == judge::Phase::running;
    const std::size_t growth = parts_.back().size() - first_line_size_;
    const bool is_long = growth >= limit_ / (is_quiet ? kQuietPartsInLimit : kLongestPartsInLimit);
    if (is_long || header_.size() + parts_.back().size() > limit_) resume(evidence, now, status.memory);
  } else {
    leave_out(now);
  }
  drop_oldest();
}

// Begins a part with all that a new judge needs, so that the parts before it can be dropped.
void Recorder::resume(const judge::JobEvidence& evidence, const Now& now, judge::JobMemory memory) {
  if (memory.standing) memory.standing->is_inherited = true;
  const std::string start = judge_object(policy_, memory);
  const std::optional<std::string> whole =
      start.size() < limit_ / 2 ? encode_changes({}, evidence, limit_ / 2 - start.size()) : std::nullopt;
  if (!whole) return leave_out(now);
  begin_part(fmt::format("{{\"resume\":{},{},\"evidence\":{}}}\n", start, now_field(now), *whole));
  last_ = evidence;
  retry_at_.reset();
}

void Recorder::leave_out(const Now& now) {
  if (!retry_at_) begin_part(fmt::format("{{\"too_large\":{},{}}}\n", limit_, now_field(now)));
  last_ = {};
  retry_at_ = now.steady + kRetryInterval;
}

void Recorder::begin_part(std::string_view first_line) {
  if (!parts_.empty()) parts_.back().shrink_to_fit();
  parts_.emplace_back();
  first_line_size_ = first_line.size();
  append(first_line);
}

void Recorder::append(std::string_view line) {
  if (parts_.empty()) parts_.emplace_back();
  parts_.back() += line;
  size_ += line.size();
}

void Recorder::drop_oldest() {
  for (; size_ > limit_ && parts_.size() > 1; parts_.pop_front()) {
    size_ -= parts_.front().size();
    taken_.reset();
  }
}

std::string Recorder::bytes() const {
  std::string bytes = header_;
  bytes.reserve(size_);
  for (const std::string& part : parts_) bytes += part;
  return bytes;
}

Recorder::Change Recorder::take_change() {
  const std::optional<std::size_t> taken = std::exchange(taken_, size_);
  if (!taken) return {.replaces = true, .bytes = bytes()};
  Change change;
  for (auto part = parts_.rbegin(); change.bytes.size() < size_ - *taken; ++part) {
    const std::size_t wanted = std::min(part->size(), size_ - *taken - change.bytes.size());
    change.bytes.insert(0, *part, part->size() - wanted);
  }
  return change;
}

}  // namespace whichrank::recording
