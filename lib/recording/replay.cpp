#include "lib/recording/replay.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/model/record_json.h"
#include "lib/recording/changes.h"
#include "lib/recording/recorder.h"

namespace whichrank::recording {
namespace {

constexpr std::size_t kMostNotes = 8;
// Updates times pods. This bounds the time that a made-up recording can take.
constexpr std::size_t kMostPodUpdates = 500'000'000;

std::optional<Now> now_in(const Json& line) {
  const Json& now = json_array(line, {"now"});
  const auto is_time = [](const Json& time) {
    return time.is_number() && std::abs(time.get<double>()) < record::kMaxNumber;
  };
  if (now.size() != 2 || !std::ranges::all_of(now, is_time)) return std::nullopt;
  return Now{SteadyTime(Seconds(now[0].get<double>())), from_unix_seconds(now[1].get<double>())};
}

// As a sidecar would have sent it with quoting off.
void remove_quotes_from_changes(Json& changes) {
  if (!json_at(changes, {"pods"}).is_object()) return;
  for (Json& pod : changes["pods"]) {
    if (json_at(pod, {"object"}).is_object()) pod["object"].erase("sidecar_message");  // it holds a short digest
    if (Result<Digest> digest = digest_from_json(json_at(pod, {"report", "digest"}))) {
      remove_quotes(*digest);
      pod["report"]["digest"] = whichrank::to_json(*digest);
    }
    if (std::optional<Activity> activity = activity_from_json(json_at(pod, {"activity"}))) {
      remove_quotes(*activity);
      pod["activity"]["ranks"] =
          json_array(whichrank::to_json(*activity, std::numeric_limits<std::size_t>::max()), {"ranks"});
    }
  }
}

class Player {
 public:
  Player(const diagnosis::Catalogue& catalogue, bool quote, const ReplayHooks& hooks)
      : catalogue_(catalogue), quote_(quote), hooks_(hooks) {}

  Result<Replayed> play(std::string_view lines) {
    for (std::size_t number = 2; !lines.empty(); ++number) {
      const std::size_t end = lines.find('\n');
      if (end == std::string_view::npos) {
        note("Its last line is cut short.");
        break;
      }
      Result<Json> line = parse_json(lines.substr(0, end));
      if (const Result<> played = line ? play_line(*line) : Error{"it is not JSON"}; !played) {
        note(fmt::format("Line {} is damaged ({}), so the rest of its part was skipped.", number,
                         played.error().message));
        end_judge();
        result_.is_damaged = true;
      }
      if (pod_updates_ > kMostPodUpdates) return Error{"it has more updates than any job gives"};
      lines.remove_prefix(end + 1);
    }
    end_judge();
    if (!has_judged_) return Error{std::string(trim("it holds no evidence. " + join(result_.notes, " ")))};
    return std::move(result_);
  }

 private:
  Result<> play_line(Json& line) {
    const std::optional<Now> now = now_in(line);
    if (!now) return Error{"it has no time"};
    if (line.contains("too_large")) {
      note(fmt::format("From {} on, the job's evidence was too large to record.", format_time(now->wall)));
      end_judge();
      return {};
    }
    if (line.contains("begin")) {
      begin_judge(line["begin"], *now);
      return {};
    }
    if (line.contains("resume")) {
      if (judge_) return {};  // it repeats what that judge has been given
      if (!has_judged_) note(fmt::format("It begins at {}; what came before was dropped.", format_time(now->wall)));
      begin_judge(line["resume"], *now);
    }
    return judge_ ? update(line["evidence"], *now) : Result<>();
  }

  void begin_judge(const Json& start, const Now& now) {
    end_judge();
    judge::JobMemory memory = memory_from_json(json_at(start, {"memory"}));
    hooks_.before_judge(memory);
    judge_.emplace(catalogue_, policy_from_json(json_at(start, {"policy"})), std::move(memory), now);
    evidence_ = {};
    last_time_ = now.steady;
  }

  Result<> update(Json& changes, const Now& now) {
    if (now.steady < last_time_) return Error{"its time runs backwards"};
    if (!quote_) remove_quotes_from_changes(changes);
    if (Result<> applied = apply_changes(changes, evidence_); !applied) return applied;
    hooks_.on_status(judge_->update(evidence_, now), now);
    pod_updates_ += evidence_.pods.size() + evidence_.siblings.pods.size();
    last_time_ = now.steady;
    has_judged_ = has_status_ = true;
    result_.now = now;
    result_.is_final = evidence_.is_final;
    return {};
  }

  void end_judge() {
    if (judge_ && std::exchange(has_status_, false)) result_.status = judge_->status();
    judge_.reset();
  }

  void note(std::string text) {
    if (result_.notes.size() < kMostNotes) result_.notes.push_back(std::move(text));
  }

  const diagnosis::Catalogue& catalogue_;
  const bool quote_;
  const ReplayHooks& hooks_;
  std::optional<judge::JobJudge> judge_;
  judge::JobEvidence evidence_;
  SteadyTime last_time_;
  bool has_status_ = false;  // the present judge has been updated
  bool has_judged_ = false;  // any has
  std::size_t pod_updates_ = 0;
  Replayed result_;
};

}  // namespace

Result<Replayed> replay(const diagnosis::Catalogue& catalogue, std::string_view recording, bool quote,
                        const ReplayHooks& hooks) {
  if (recording.size() > kLargestRecording)
    return Error{fmt::format("it is larger than {} MiB", kLargestRecording >> 20)};
  const std::size_t end = std::min(recording.find('\n'), recording.size());
  const std::int64_t version = json_int(parse_json(recording.substr(0, end)).value_or({}), {"whichrank_recording"});
  if (version == 0) return Error{"its first line is damaged"};
  if (version != kFormatVersion) {
    return Error{fmt::format("it has format version {}, and this whichrank reads version {}; try a later release",
                             version, kFormatVersion)};
  }
  return Player(catalogue, quote, hooks).play(recording.substr(std::min(end + 1, recording.size())));
}

}  // namespace whichrank::recording
