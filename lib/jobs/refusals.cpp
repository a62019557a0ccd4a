#include "lib/jobs/refusals.h"

#include <algorithm>
#include <set>

#include "lib/base/text.h"
#include "lib/jobs/pod_status.h"

namespace whichrank::jobs {
namespace {

// The Event's own namespace counts, so that no tenant can speak of another's job.
std::pair<std::string, std::string> key_of_event(const Json& event) {
  return {json_string(event, {"metadata", "namespace"}) + "/" + json_string(event, {"involvedObject", "kind"}) + "/" +
              json_string(event, {"involvedObject", "name"}),
          json_string(event, {"metadata", "name"})};
}

// `controller` begins with `creator`.
bool is_creator(std::string_view controller, std::string_view creator) {
  const std::string_view rest = controller.substr(creator.size());
  return creator.ends_with('-') ? parse_int(rest) >= 0 : rest.empty();
}

}  // namespace

std::optional<Refusal> refusal_of(const Json& event) {
  if (std::ranges::count(kRefusalReasons, json_string(event, {"reason"})) == 0) return std::nullopt;
  std::string message = json_string(event, {"message"});
  // The controller's cache was behind, and the pod is there.
  if (message.ends_with("already exists")) return std::nullopt;
  for (const std::string_view prefix : {"(combined from similar events): ", "Error creating: "}) {
    if (message.starts_with(prefix)) message.erase(0, prefix.size());
  }
  // An Event that was written through events.k8s.io has its times in other fields.
  const std::optional<WallTime> first =
      parse_time(json_string(event, {"firstTimestamp"}, json_string(event, {"eventTime"})));
  const std::optional<WallTime> last = std::max({first, parse_time(json_string(event, {"lastTimestamp"})),
                                                 parse_time(json_string(event, {"series", "lastObservedTime"}))});
  if (!last) return std::nullopt;
  return Refusal{.message = cluster_words(message), .first_at = first.value_or(*last), .last_at = *last};
}

void Refusals::see(const Json& event) {
  forget(event);
  if (std::optional<Refusal> refusal = refusal_of(event)) refusals_.emplace(key_of_event(event), *std::move(refusal));
}

void Refusals::forget(const Json& event) { refusals_.erase(key_of_event(event)); }

std::optional<Refusal> Refusals::of(std::span<const Pod* const> gang) const {
  if (refusals_.empty()) return std::nullopt;
  std::set<std::string> creators;
  for (const Pod* pod : gang) {
    if (!pod->job.creator.empty()) creators.insert(pod->state.kube_namespace + "/" + pod->job.creator);
  }
  std::optional<Refusal> all;
  for (const std::string& creator : creators) {
    for (auto entry = refusals_.lower_bound({creator, ""}); entry != refusals_.end(); ++entry) {
      const auto& [key, refusal] = *entry;
      if (!key.first.starts_with(creator)) break;
      if (!is_creator(key.first, creator)) continue;
      const WallTime first_at = all ? std::min(all->first_at, refusal.first_at) : refusal.first_at;
      if (!all || refusal.last_at > all->last_at) all = refusal;
      all->first_at = first_at;
    }
  }
  return all;
}

}  // namespace whichrank::jobs
