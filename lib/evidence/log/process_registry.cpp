#include "lib/evidence/log/process_registry.h"

#include "lib/evidence/log/rerun_detector.h"
#include "lib/rules/cursor.h"
#include "lib/rules/field_names.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostNames = 8;
constexpr std::size_t kLongestHostName = 253;

}  // namespace

void ProcessRegistry::Ranks::insert(int rank) {
  if (rank >= 0 && rank <= kMaxRank) blocks_[rank / 64] |= std::uint64_t{1} << (rank % 64);
}

bool ProcessRegistry::Ranks::contains(int rank) const {
  const auto block = blocks_.find(rank / 64);
  return block != blocks_.end() && (block->second >> (rank % 64) & 1) != 0;
}

std::vector<int> ProcessRegistry::Ranks::list() const {
  std::vector<int> ranks;
  for (const auto& [block, bits] : blocks_) {
    for (int bit = 0; bit < 64; ++bit) {
      if ((bits >> bit & 1) != 0) ranks.push_back(block * 64 + bit);
    }
  }
  return ranks;
}

void ProcessRegistry::see(const Origin& origin, std::optional<int> task) {
  if (origin.rank) ranks_.insert(*origin.rank);
  if (origin.rank && origin.local_rank) see_worker(*origin.rank, *origin.local_rank);
  if (origin.two_ranks && origin.rank != origin.local_rank) role_is_named_rank_ = true;
  if (task) tasks_.insert(*task);
  if (origin.local_rank || (task && origin.rank && task != origin.rank)) tasks_are_ranks_ = false;
  if (origin.group_rank) see_world(*origin.group_rank + 1);
  if (!origin.host.empty() && origin.host.size() <= kLongestHostName && hosts_.size() < kMostNames &&
      !hosts_.contains(origin.host)) {
    hosts_.emplace(origin.host);
  }
}

void ProcessRegistry::see_worker(int rank, int local_rank) {
  ranks_.insert(rank);
  last_local_rank_ = std::max(last_local_rank_, std::min(local_rank, 63));
  if (first_ranks_.size() < 2) first_ranks_.insert(rank - local_rank);
}

Process* ProcessRegistry::process(int pid) {
  if (processes_.size() >= most_entries_ && !processes_.contains(pid)) return nullptr;
  return &processes_.try_emplace(pid, Process{.pid = pid}).first->second;
}

void ProcessRegistry::see_process(int pid, std::optional<int> rank) {
  if (Process* known = process(pid); known != nullptr && rank) known->rank = rank;
}

void ProcessRegistry::see_stopped(int pid) {
  if (Process* known = process(pid)) known->stopped = true;
}

void ProcessRegistry::forget_failures() {
  waiting_ = {};
  processes_.clear();
  interfaces_.clear();
}

void ProcessRegistry::see_world(int at_least) { world_size_ = std::max(world_size_, std::min(at_least, kMaxRank)); }

void ProcessRegistry::see_address(const Origin& origin, const std::string& interface, const std::string& address) {
  if (address.starts_with("127.") || address.starts_with("fe80") || interfaces_.size() >= most_entries_) return;
  const std::string host(origin.host.substr(0, kLongestHostName));
  const std::string family = contains(address, ":") ? "/6" : "/4";
  const Address& first =
      interfaces_.try_emplace({host, interface + family}, Address{address, origin.pid}).first->second;
  if (!host.empty() && first.address != address && first.pid != origin.pid) repeated_host_ = host;
}

void ProcessRegistry::identify(Observation& observation, std::optional<int> task) const {
  if (observation.rank) return;
  // Process ids repeat from host to host.
  if (const auto known = processes_.find(observation.pid.value_or(-1));
      known != processes_.end() && hosts_.size() < 2) {
    observation.rank = known->second.rank;
  }
  if (!observation.rank && observation.local_rank && first_ranks_.size() == 1 && *first_ranks_.begin() >= 0) {
    observation.rank = std::min(*first_ranks_.begin() + *observation.local_rank, kMaxRank);
  }
  if (!observation.rank && task && *task <= kMaxRank && tasks_are_ranks_) observation.rank = task;
}

void ProcessRegistry::describe(Digest& digest) const {
  std::vector<int> ranks = ranks_.list();
  std::vector<int> waiting = waiting_.list();
  for (int local = 0; first_ranks_.size() == 1 && local <= last_local_rank_; ++local)
    ranks.push_back(*first_ranks_.begin() + local);
  if (tasks_are_ranks_) {
    for (const int task : tasks_.list()) ranks.push_back(task);
  }
  for (const Observation& observation : digest.observations) {
    // An earlier run may have placed its ranks otherwise.
    const bool is_earlier =
        observation.fields.contains(kBetweenRunsField) && observation.fields.contains(field::kEarlierRun);
    if (observation.rank && !is_earlier) ranks.push_back(*observation.rank);
  }
  for (const int rank : digest.waiting.ranks()) waiting.push_back(rank);
  digest.ranks = RankSet(std::move(ranks));
  digest.waiting = RankSet(std::move(waiting));
  if (world_size_ > 0) digest.world_size = world_size_;
  for (const auto& [pid, process] : processes_) digest.processes.push_back(process);
  digest.hosts.assign(hosts_.begin(), hosts_.end());
  for (const auto& [key, known] : interfaces_) {
    if (hosts_.size() < 2 && digest.addresses.size() < kMostNames) digest.addresses.push_back(known.address);
  }
  digest.repeated_host = repeated_host_;
}

}  // namespace whichrank::diagnosis
