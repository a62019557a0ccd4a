#include "operator/jobs/stop_notices.h"

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::op {
namespace {

constexpr Seconds kEarliestNotice = 30s;  // before the deletion: Kueue suspends, and then the controller deletes
constexpr Seconds kLatestNotice = 2min;   // after it: a Job is failed only once its pods have ended
constexpr const char* kKueue = "kueue";

std::optional<Ending> notice_in(const Json& event) {
  const std::string reason = json_string(event, {"reason"});
  const std::string message = json_string(event, {"message"});
  const std::string source = json_string(event, {"source", "component"}) + json_string(event, {"reportingComponent"});
  const std::optional<WallTime> at =
      std::max({parse_time(json_string(event, {"lastTimestamp"})), parse_time(json_string(event, {"eventTime"})),
                parse_time(json_string(event, {"series", "lastObservedTime"}))});
  if (!at) return std::nullopt;
  if (reason == "Stopped" && source.find(kKueue) != std::string::npos) {
    // Kueue also stops what is left of a job that someone else has deleted.
    if (message.find("deleted") != std::string::npos) return std::nullopt;
    return Ending{message.starts_with("Preempted") ? "preempted" : "suspended", kKueue, *at};
  }
  if (!source.starts_with("job-controller")) return std::nullopt;
  if (reason == "Suspended") return Ending{"suspended", "", *at};  // it does not say who asked
  if (reason == "DeadlineExceeded") return Ending{"deadline", "job-controller", *at};
  if (reason == "BackoffLimitExceeded") return Ending{"failed", "job-controller", *at};
  return std::nullopt;
}

}  // namespace

void StopNotices::changed(const Json& event) {
  std::optional<Ending> notice = notice_in(event);
  if (!notice) return;
  // The Event's own namespace counts, so that no tenant can speak of another's job.
  const std::string about = json_string(event, {"metadata", "namespace"}) + "/" +
                            json_string(event, {"involvedObject", "kind"}) + "/" +
                            json_string(event, {"involvedObject", "name"});
  notices_[{about, json_string(event, {"metadata", "uid"})}] = *std::move(notice);
}

void StopNotices::deleted(const std::string& uid) {
  std::erase_if(notices_, [&](const auto& notice) { return notice.first.second == uid; });
}

std::optional<Ending> StopNotices::of(const jobs::Pod& pod, WallTime deleted_at) const {
  if (notices_.empty()) return std::nullopt;
  std::optional<Ending> found;
  for (const std::string& object : {pod.job.kind + "/" + pod.job.name, pod.job.creator, "Pod/" + pod.state.pod}) {
    if (object.empty()) continue;
    const std::string about = pod.state.kube_namespace + "/" + object;
    for (auto entry = notices_.lower_bound({about, ""});
         entry != notices_.end() && entry->first.first.starts_with(about); ++entry) {
      const std::string rest = entry->first.first.substr(about.size());
      const Ending& notice = entry->second;
      const bool is_its_own = about.ends_with('-') ? parse_int(rest) >= 0 : rest.empty();
      const bool is_timely = notice.at >= deleted_at - kEarliestNotice && notice.at <= deleted_at + kLatestNotice;
      if (is_its_own && is_timely && (!found || found->by.empty())) found = {notice.how, notice.by, deleted_at};
    }
  }
  return found;
}

}  // namespace whichrank::op
