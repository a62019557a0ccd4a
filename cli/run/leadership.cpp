#include "cli/run/leadership.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "cli/run/run_folder.h"
#include "lib/base/file.h"
#include "lib/model/record_json.h"
#include "lib/recording/changes.h"

namespace whichrank::cli {
namespace {

constexpr const char* kStateFile = "/state";
constexpr const char* kMemoryFile = "/memory";
// After a longer gap between two looks, it was we who stood still, or the file system.
constexpr Seconds kLongestCountedLook = 0.5s;
// A sample is late by up to the time between two looks, so a smaller offset is not told from none.
constexpr Seconds kLeastClockOffset = 1s;
constexpr std::size_t kClockSamples = 8;

}  // namespace

Leadership::Leadership(std::string folder, std::string own_name)
    : folder_(std::move(folder)), own_name_(std::move(own_name)) {
  if (!find_later_terms()) return;
  // Until it changes, this state may be an earlier run's.
  state_text_ = read_file(path_of(term_, kStateFile)).value_or("");
  is_vacant_ = json_bool(parse_json(state_text_).value_or({}), {"left"});
}

std::string Leadership::path_of(std::int64_t term, const char* file) const {
  return fmt::format("{}/leader.{}{}", folder_, term, file);
}

bool Leadership::find_later_terms() {
  const std::int64_t known = term_;
  while (::access(path_of(term_ + 1).c_str(), F_OK) == 0) ++term_;
  if (term_ == known) return false;
  leads_ = is_vacant_ = false;
  silent_for_ = {};
  return true;
}

void Leadership::learn_clock(Seconds sample) {
  clock_samples_.push_back(sample);
  if (clock_samples_.size() > kClockSamples) clock_samples_.pop_front();
  const Seconds offset = std::ranges::max(clock_samples_);
  if (std::chrono::abs(offset - clock_offset_) >= kLeastClockOffset) clock_offset_ = offset;
}

void Leadership::read_state(const Now& now) {
  std::string text = read_file(path_of(term_, kStateFile)).value_or("");
  const Json json = text == state_text_ ? Json() : parse_json(text).value_or({});
  if (json_string(json, {"run"}).empty()) return;
  state_text_ = std::move(text);
  silent_for_ = {};
  run_ = record::clean(json_string(json, {"run"}), record::kMaxText);
  predecessor_ = {json_string(json, {"name"}), now.steady};
  state_ = {.memory = recording::memory_from_json(json_at(json, {"memory"})),
            .has_trouble = json_bool(json, {"trouble"}),
            .is_concluded = json_bool(json, {"concluded"}),
            .has_left = json_bool(json, {"left"})};
  is_vacant_ = state_.has_left;
  WallTime leaders_time;
  if (!state_.has_left && record::Reader::read(json_at(json, {"time"}), leaders_time))
    learn_clock(leaders_time - now.wall);
}

void Leadership::take_over(const Now& now) {
  if (::mkdir(path_of(term_ + 1).c_str(), 0777) != 0) {
    // NFS may have told us that it is not there, from its cache.
    if (errno != EEXIST) return;
    ++term_;
    is_vacant_ = false;
    silent_for_ = {};
    return;
  }
  if (predecessor_) {
    const Json saved = parse_json(read_file(path_of(term_, kMemoryFile)).value_or("")).value_or({});
    state_.memory.standing = recording::memory_from_json(saved).standing;
  } else {
    run_ = fmt::format("{} {}", own_name_, format_time(now.wall, true));
  }
  ++term_;
  leads_ = true;
  state_.has_left = false;
  written_verdict_.reset();
  publish(state_, now);
}

void Leadership::follow(bool may_lead, const Now& now) {
  const SteadyTime looked_before = std::exchange(looked_at_, now.steady).value_or(now.steady);
  silent_for_ += std::min(now.steady - looked_before, kLongestCountedLook);
  find_later_terms();
  if (leads_) return;
  if (term_ > 0) read_state(now);
  if (may_lead && (is_vacant_ || silent_for_ >= kLeaderSilence)) take_over(now);
}

// RunFolder::write reports a folder that cannot be written.
void Leadership::publish(const LeaderState& state, const Now& now) {
  state_ = state;
  judge::JobMemory memory = state.memory;
  const std::shared_ptr<const Verdict> verdict = memory.standing ? memory.standing->verdict : nullptr;
  if (std::exchange(written_verdict_, verdict) != verdict)
    std::ignore = replace_file(path_of(term_, kMemoryFile), "new", dump_json(recording::to_json(memory)));
  memory.standing.reset();
  const Json json = {{"run", run_},
                     {"name", own_name_},
                     {"sequence", ++sequence_},
                     {"time", unix_seconds(now.wall + clock_offset_)},
                     {"memory", recording::to_json(memory)},
                     {"trouble", state.has_trouble},
                     {"concluded", state.is_concluded},
                     {"left", state.has_left}};
  std::ignore = replace_file(path_of(term_, kStateFile), "new", dump_json(json));
}

}  // namespace whichrank::cli
