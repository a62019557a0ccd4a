#include "cli/run/member.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/model/record_json.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLargestActivity = 256 << 10;
constexpr Seconds kLongestAge = std::chrono::years(10);
constexpr std::int64_t kLargestExitCode = 255;

}  // namespace

Json to_json(const Member& member, const Now& now) {
  Json json = {{"node", member.node},
               {"may_idle", member.may_idle},
               {"started", (now.steady - member.started_at).count()},
               {"progress", to_json(member.progress, now.steady)},
               {"sees_output", member.sees_output},
               {"epoch", member.epoch},
               {"digest", member.digest_number}};
  if (member.exit_code) json["exit_code"] = *member.exit_code;
  if (member.ended_at) json["ended"] = (now.steady - *member.ended_at).count();
  if (member.told_to_stop_at) json["told_to_stop"] = (now.steady - *member.told_to_stop_at).count();
  if (member.activity) {
    Activity activity = *member.activity;
    activity.sent_at = now.wall;
    json["activity"] = to_json(activity, kLargestActivity);
  }
  return json;
}

bool HeardMember::lacks_digest_of(const Json& report) const { return json_int(report, {"digest"}) != digest_number_; }

void HeardMember::hear_process(const Json& report, WallTime sent_at) {
  const auto time_at = [&](const char* key) -> std::optional<WallTime> {
    const Json& age = json_at(report, {key});
    if (!age.is_number()) return std::nullopt;
    return sent_at - std::clamp(Seconds(age.get<double>()), Seconds(), kLongestAge);
  };
  const bool has_exited = report.contains("exit_code");
  if (evidence_.pod && has_exited == process_.exit_code.has_value()) return;
  if (!evidence_.pod) {
    if (!process_.name.empty()) process_.node = record::clean(json_string(report, {"node"}), record::kMaxName);
    process_.started_at = time_at("started").value_or(sent_at);
    process_.may_idle = json_bool(report, {"may_idle"});
  }
  if (has_exited) {
    process_.exit_code = std::clamp<std::int64_t>(json_int(report, {"exit_code"}), 0, kLargestExitCode);
    process_.ended_at = time_at("ended").value_or(sent_at);
    process_.told_to_stop_at = time_at("told_to_stop");
  }
  evidence_.see(judge::local_pod(process_));
}

void HeardMember::hear(const Json& report, const std::optional<std::string>& digest, SteadyTime sent_at,
                       const Now& now) {
  hear_process(report, now.to_wall(sent_at));
  evidence_.heard_at = now.steady;

  std::shared_ptr<const Digest> newest = evidence_.report ? evidence_.report->digest : nullptr;
  if (Result<Digest> read = digest_from_json(parse_json(digest.value_or("")).value_or({}))) {
    read->pod = process_.name;
    read->is_pod = false;  // so no advice names kubectl
    newest = std::make_shared<const Digest>(*std::move(read));
    digest_number_ = json_int(report, {"digest"});
  }
  evidence_.report = {.digest = newest ? newest : std::make_shared<const Digest>(Digest{.pod = process_.name}),
                      .sees_output = json_bool(report, {"sees_output"}) && !lacks_digest_of(report),
                      .is_last = process_.exit_code.has_value(),
                      .epoch = std::clamp<std::int64_t>(json_int(report, {"epoch"}), 0, record::kMaxNumber),
                      .progress = progress_from_json(json_at(report, {"progress"}), sent_at)};

  if (std::optional<Activity> activity = activity_from_json(json_at(report, {"activity"}))) {
    evidence_.see_activity(*std::move(activity), sent_at);
  } else {
    evidence_.activity.reset();
  }
  if (process_.exit_code) renew_last_counts(now);
}

void HeardMember::renew_last_counts(const Now& now) {
  Activity last = evidence_.activity ? evidence_.activity->activity() : Activity();
  last.sent_at = last.at;
  last.still_for.reset();
  for (RankActivity& rank : last.ranks) {
    rank.has_exited = true;
    rank.stack.reset();
  }
  evidence_.activity.reset();
  evidence_.see_activity(std::move(last), now.steady);
}

}  // namespace whichrank::cli
