#include "operator/jobs/repeated_messages.h"

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::op {
namespace {

// Past this many different messages, new ones are simply kept.
constexpr std::size_t kMostMessagesCounted = 20000;

bool follows_failure_of_its_rank(const Observation& later, const Digest& digest) {
  return later.rank && !later.uncaught && std::ranges::any_of(digest.observations, [&](const Observation& first) {
           const bool stands = first.weight > 0 && first.steps_after == 0 && !first.handled;
           return stands && first.rank == later.rank && first.attempt == later.attempt && first.order < later.order &&
                  first.weight >= later.weight;
         });
}

}  // namespace

bool RepeatedMessages::is_kept_by(const Observation& observation, std::uint64_t pod) {
  std::string message = observation.rule;
  for (const auto& [name, value] : observation.fields) message.append("\n").append(name).append("=").append(value);
  const std::uint64_t hash = stable_hash(message);
  if (keepers_.size() >= kMostMessagesCounted && !keepers_.contains(hash)) return true;
  std::vector<std::uint64_t>& pods = keepers_[hash];
  if (std::ranges::count(pods, pod) > 0) return true;
  if (pods.size() >= most_keepers_) return false;
  pods.push_back(pod);
  return true;
}

void RepeatedMessages::drop_from(Digest& digest, const std::string& pod_uid) {
  const std::uint64_t pod = stable_hash(pod_uid);
  std::vector<Observation> kept;
  for (const Observation& observation : digest.observations) {
    if (!follows_failure_of_its_rank(observation, digest) || is_kept_by(observation, pod)) kept.push_back(observation);
  }
  kept.shrink_to_fit();
  digest.observations = std::move(kept);
}

}  // namespace whichrank::op
