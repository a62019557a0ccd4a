#include "lib/stall/lateness.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "lib/base/text.h"

namespace whichrank::stall {
namespace {

using Member = JobRanks::Member;

constexpr std::size_t kLeastSteps = 20;
constexpr std::size_t kMostCompared = 128;
// A straggler is late by this share of a step in half of them, and by the next in three quarters.
constexpr double kUsualShare = 0.05;
constexpr double kLeastShare = 0.03;
constexpr Seconds kLeastLateness = 1ms;
constexpr Seconds kLeastLatenessOnSharedGpu = 20ms;

double quantile(std::vector<double>& values, double share) {
  const auto place = values.begin() + static_cast<long>(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

// Which way a pipeline stage's neighbours lie. The first stage ends its backward pass last, by design.
int stage_of(const RankActivity& rank) {
  int neighbours = 0;
  for (const CommunicatorCount& count : rank.communicators) {
    if (count.peers.size() > 2) continue;  // an all-to-all
    for (const PeerCount& peer : count.peers) neighbours |= peer.rank > count.rank ? 1 : 2;
  }
  return neighbours;
}

bool is_comparable(const JobRanks& job, const std::vector<Member>& members) {
  const int stage = stage_of(*job.ranks[members.front().rank].seen);
  return std::ranges::all_of(members, [&](const Member& member) {
    const RankActivity& rank = *job.ranks[member.rank].seen;
    return stage_of(rank) == stage && (!member.count->in_graphs || rank.kernel_events);
  });
}

// For each member, by how many seconds it came after the median member, in each step that half of them reported.
std::vector<std::vector<double>> delays_in(const JobRanks& job, const std::vector<Member>& members, bool on_gpu) {
  // Most members report the same calls in the same order, so each one's are looked up only if they differ.
  struct Arrived {
    std::vector<double> times;
    std::optional<double> usual;
  };
  std::unordered_map<std::int64_t, Arrived> by_number;
  const auto each_arrival = [&](const auto& visit) {
    const std::vector<std::int64_t>* numbers = nullptr;
    std::vector<Arrived*> calls;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const std::optional<Arrivals>& arrivals = members[i].count->arrivals;
      if (!arrivals) continue;
      if (numbers == nullptr || *numbers != arrivals->calls) {
        numbers = &arrivals->calls;
        calls.clear();
        for (const std::int64_t number : *numbers) {
          calls.push_back(&by_number[number]);
        }
      }
      const double at = job.ranks[members[i].rank].at().time_since_epoch().count();
      const std::vector<std::int64_t>& ago = on_gpu ? arrivals->started : arrivals->queued;
      for (std::size_t k = 0; k < ago.size(); ++k) visit(i, *calls[k], at - static_cast<double>(ago[k]) * 1e-6);
    }
  };
  // The median of a sample is as good, in a large communicator.
  const std::size_t stride = members.size() / kMostCompared | 1;
  each_arrival([&](std::size_t member, Arrived& call, double time) {
    if (stride == 1 || member % stride == 0) call.times.push_back(time);
  });
  for (auto& [number, call] : by_number) {
    if (call.times.size() >= std::max<std::size_t>(2, members.size() / stride / 2))
      call.usual = quantile(call.times, 0.5);
  }
  std::vector<std::vector<double>> delays(members.size());
  for (std::vector<double>& each : delays) each.reserve(by_number.size() < kLeastSteps ? 0 : 2 * kLeastSteps);
  each_arrival([&](std::size_t member, const Arrived& call, double time) {
    if (call.usual) delays[member].push_back(time - *call.usual);
  });
  return delays;
}

// Jobs often read the loss on one rank alone, which then waits for its GPU and queues its next call late.
bool may_be_the_one_that_logs(const JobRanks& job, const Member& member) {
  const JobRanks::Rank& rank = job.ranks[member.rank];
  if (member.count->is_marked || rank.seen->kernel_events || rank.seen->gpu.empty()) return false;
  const auto is_before = [&](const RankActivity& other) { return job.number_of(other) < rank.number; };
  return std::ranges::none_of(rank.activity().ranks, is_before) || rank.number == std::ssize(job.ranks) - 1;
}

// Ranks that share a GPU take turns on it, so one of them may leave every collective a few time slices late.
Seconds least_lateness(const JobRanks::Rank& rank) {
  const auto shares_gpu = [&](const RankActivity& other) { return &other != rank.seen && other.gpu == rank.seen->gpu; };
  const bool is_shared = !rank.seen->gpu.empty() && std::ranges::any_of(rank.activity().ranks, shares_gpu);
  return is_shared ? kLeastLatenessOnSharedGpu : kLeastLateness;
}

// The late members of one communicator, by their place in the job.
std::map<int, Lateness> late_in(const JobRanks& job, const std::vector<Member>& members) {
  const bool has_kernels =
      std::ranges::all_of(members, [&](const Member& m) { return job.ranks[m.rank].seen->kernel_events; });
  std::vector<std::vector<double>> delays = delays_in(job, members, has_kernels);
  std::vector<std::vector<double>> cpu_delays;
  std::map<int, Lateness> late;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (delays[i].size() < kLeastSteps) continue;
    const Seconds step = members[i].count->arrivals->step;
    const auto is_late = [&](double delay) { return Seconds(delay) >= kUsualShare * step; };
    if (2 * std::ranges::count_if(delays[i], is_late) < std::ssize(delays[i])) continue;
    const Seconds usual(quantile(delays[i], 0.5));
    const Seconds least(quantile(delays[i], 0.25));
    const JobRanks::Rank& rank = job.ranks[members[i].rank];
    if (usual < kUsualShare * step || least < std::max(kLeastShare * step, least_lateness(rank))) continue;
    // Nobody waits for longer than a step takes, so such peers only queue ahead of their GPUs.
    if (usual >= step || may_be_the_one_that_logs(job, members[i])) continue;
    Lateness& found = late[members[i].rank] = {rank.who(), rank.seen->gpu, usual, usual / step};
    if (!has_kernels) continue;
    if (cpu_delays.empty()) cpu_delays = delays_in(job, members, false);
    found.side = Seconds(quantile(cpu_delays[i], 0.5)) >= usual / 2 ? Lateness::Side::cpu : Lateness::Side::gpu;
  }
  return late;
}

}  // namespace

std::optional<Lateness> find_lateness(const JobRanks& job) {
  std::map<int, Lateness> late;
  std::vector<bool> waited(job.ranks.size());
  for (const std::vector<Member>& members : job.communicators) {
    if (!is_comparable(job, members)) continue;
    const std::map<int, Lateness> found = late_in(job, members);
    for (const Member& member : members)
      waited[member.rank] = waited[member.rank] || (!found.empty() && !found.contains(member.rank));
    late.insert(found.begin(), found.end());
  }
  // A rank that waits in one group is then late in the next. If all of the late ones have waited, each for another,
  // they lie in groups that cross, and the latest began it.
  std::optional<Lateness> worst;
  bool worst_waited = true;
  for (const auto& [place, lateness] : late) {
    if (worst && std::pair(!waited[place], lateness.by) <= std::pair(!worst_waited, worst->by)) continue;
    worst = lateness;
    worst_waited = waited[place];
  }
  return worst;
}

std::string to_text(const Lateness& lateness) {
  const char* side = "It queues its calls late: its CPU side is slow, or waits for its own GPU first.";
  if (lateness.side == Lateness::Side::cpu) side = "Its CPU side is late: it queues its calls after the others.";
  if (lateness.side == Lateness::Side::gpu)
    side = "Its GPU is late: it queues its calls in time, and they start after the others'.";
  const std::string who = to_text(lateness.who);
  return fmt::format("{}{} is {:.0f} ms late in each step, which costs the job {:.0f}% of its time. {}",
                     who.empty() ? "A rank" : upper_first(who), lateness.gpu.empty() ? "" : " on GPU " + lateness.gpu,
                     lateness.by / 1ms, 100 * lateness.share, side);
}

}  // namespace whichrank::stall
