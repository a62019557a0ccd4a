#include <algorithm>
#include <numeric>
#include <set>

#include "lib/diagnosis/timeline/job.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr int kMostRanksInPod = 64;

struct NumberedName {
  std::string_view family;
  std::optional<int> index;
};

// "trainer-3", or "trainer-3-x7k2p" from an indexed Job.
NumberedName split_name(std::string_view name) {
  if (name.size() > 7 && name[name.size() - 6] == '-' && is_digit(name[name.size() - 7])) name.remove_suffix(6);
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  const std::optional<int> index = Cursor(name.substr(digits)).number();
  return {name.substr(0, digits), index <= kMaxRank ? index : std::nullopt};
}

bool speaks_for_the_job(const Pod& pod) {
  if (pod.state != nullptr || (pod.digest != nullptr && pod.digest->is_pod)) return true;
  if (!pod.has_output()) return false;
  const auto& observations = pod.digest->observations;
  return !pod.ranks.empty() || pod.digest->last_step ||
         std::any_of(observations.begin(), observations.end(), [](const Observation& o) { return o.weight > 0; });
}

void find_members(std::vector<Pod>& pods) {
  std::set<std::string_view> families;
  std::set<std::string_view> families_with_ranks;
  for (Pod& pod : pods) {
    pod.is_member = speaks_for_the_job(pod);
    const NumberedName name = split_name(pod.name);
    if (pod.is_member && name.index) families.insert(name.family);
    if (pod.has_output() && !pod.ranks.empty()) families_with_ranks.insert(name.family);
  }
  for (Pod& pod : pods) {
    const NumberedName name = split_name(pod.name);
    if (pod.has_output() && name.index && families.contains(name.family)) pod.is_member = true;
    if (pod.state != nullptr && pod.state->index >= 0 && pod.state->index <= kMaxRank) {
      pod.index = pod.state->index;
    } else if (pod.digest != nullptr && pod.digest->index) {
      pod.index = pod.digest->index;
    } else if (pod.is_member && families_with_ranks.size() == 1 && families_with_ranks.contains(name.family)) {
      pod.index = name.index;
    }
  }
}

// Pod i holds ranks [i * n, (i + 1) * n). Nothing is returned unless one n alone fits.
std::optional<int> ranks_in_each_pod(const std::vector<Pod>& pods, int world_size) {
  int least = 1;
  int most = kMostRanksInPod + 1;
  std::set<int> indices;
  for (const Pod& pod : pods) {
    if (pod.index && !indices.insert(*pod.index).second) return std::nullopt;
    if (pod.ranks.empty()) continue;
    if (!pod.index) return std::nullopt;
    least = std::max(least, pod.ranks.back() / (*pod.index + 1) + 1);
    if (*pod.index > 0) most = std::min(most, pod.ranks.front() / *pod.index);
  }
  if (indices.size() < 2 || least > most || least > kMostRanksInPod) return std::nullopt;
  if (least == most) return least;
  const int count = static_cast<int>(indices.size());
  const bool all_here = *indices.rbegin() == count - 1 && world_size > 0 && world_size % count == 0;
  if (all_here && world_size / count == least) return least;
  return std::nullopt;
}

}  // namespace

void lay_out(std::vector<Pod>& pods, int world_size) {
  find_members(pods);
  const std::optional<int> size = ranks_in_each_pod(pods, world_size);
  if (!size) return;
  for (Pod& pod : pods) {
    if (!pod.index || (*pod.index + 1) * *size > kMaxRank) continue;
    pod.ranks.resize(*size);
    std::iota(pod.ranks.begin(), pod.ranks.end(), *pod.index * *size);
    pod.laid_out = true;
  }
}

}  // namespace whichrank::diagnosis
