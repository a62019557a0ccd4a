#include "operator/teams.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

constexpr const char* kPreflightModeAnnotation = "whichrank.dev/preflight-mode";
constexpr const char* kNotifyAnnotation = "whichrank.dev/notify";
constexpr Seconds kRefusalRepeatInterval = 30min;  // an Event is kept for an hour

}  // namespace

TeamChoices team_choices(const Json& kube_namespace, const TeamLimits& limits) {
  const Json& annotations = json_object(kube_namespace, {"metadata", "annotations"});
  TeamChoices choices;
  // The value is not quoted, because a URL that was put there by mistake is a secret.
  const auto refuse = [&](const char* annotation, const std::string& allowed, const char* chart_value) {
    choices.refusals.push_back(fmt::format(
        "The namespace's annotation {} is ignored: {}. Correct or remove it, or ask an administrator to change {}.",
        annotation, allowed, chart_value));
  };
  const auto one_of = [&](const char* annotation, const std::vector<std::string>& allowed, const char* chart_value) {
    std::string value = json_string(annotations, {annotation});
    if (!annotations.contains(annotation) || std::ranges::count(allowed, value) > 0) return value;
    refuse(annotation, allowed.empty() ? "no value is allowed here" : "it may only be " + join(allowed, " or "),
           chart_value);
    return std::string();
  };

  choices.preflight_mode = one_of(kPreflightModeAnnotation, limits.preflight_modes, "teams.preflightModes");
  choices.on_stall = one_of(names::kOnStallAnnotation, limits.on_stall, "teams.onStall");
  std::vector<std::string> own_destinations;
  for (const auto& [name, namespaces] : limits.destinations) {
    if (std::ranges::count(namespaces, json_string(kube_namespace, {"metadata", "name"})) > 0)
      own_destinations.push_back(name);
  }
  choices.destination = one_of(kNotifyAnnotation, own_destinations, "notify.destinations");

  const std::optional<std::int64_t> seconds = parse_int(json_string(annotations, {names::kAlarmAnnotation}));
  if (seconds && *seconds >= limits.least_alarm_seconds && *seconds <= limits.most_alarm_seconds) {
    choices.alarm_seconds = Seconds(*seconds);
  } else if (annotations.contains(names::kAlarmAnnotation)) {
    refuse(
        names::kAlarmAnnotation,
        fmt::format("it must be a whole number from {} to {}", limits.least_alarm_seconds, limits.most_alarm_seconds),
        "teams.minAlarmSeconds or teams.maxAlarmSeconds");
  }
  return choices;
}

JobPolicy::Ending ending_with(JobPolicy::Ending cluster, const TeamChoices& choices) {
  if (choices.on_stall == "end") return JobPolicy::Ending::always;
  return choices.on_stall == "keep" ? std::min(cluster, JobPolicy::Ending::annotated) : cluster;
}

void Teams::changed(const Json& kube_namespace) {
  TeamChoices choices = team_choices(kube_namespace, limits_);
  const std::lock_guard lock(mutex_);
  Team& team = teams_[json_string(kube_namespace, {"metadata", "name"})];
  if (team.refusals != choices.refusals) team.reported_at.reset();
  team.uid = json_string(kube_namespace, {"metadata", "uid"});
  team.refusals = std::exchange(choices.refusals, {});
  team.choices = std::move(choices);
}

void Teams::deleted(const std::string& uid) {
  const std::lock_guard lock(mutex_);
  std::erase_if(teams_, [&](const auto& team) { return team.second.uid == uid; });
}

TeamChoices Teams::of(const std::string& kube_namespace) const {
  const std::lock_guard lock(mutex_);
  const auto found = teams_.find(kube_namespace);
  return found == teams_.end() ? TeamChoices() : found->second.choices;
}

void Teams::report_refusals(SteadyTime now, Writes& writes) {
  const std::lock_guard lock(mutex_);
  for (auto& [name, team] : teams_) {
    if (team.refusals.empty() || team.reported_at > now - kRefusalRepeatInterval) continue;
    team.reported_at = now;
    for (const std::string& refusal : team.refusals) {
      // In the namespace itself, since its team may not read the Events of `default`.
      writes.push_back(
          event_write({.about = {.kind = "Namespace", .kube_namespace = name, .name = name, .uid = team.uid},
                       .key = refusal,
                       .reason = "SettingIgnored",
                       .message = refusal},
                      Write::Priority::routine));
    }
  }
}

}  // namespace whichrank::op
