#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/diagnosis/explain/live_stall.h"
#include "lib/rules/rule.h"

namespace whichrank::diagnosis {
namespace {

using stall::JobRanks;
using stall::Standstill;

// Keys of a cause's `next-on`, for a job that still runs.
constexpr const char* kOnStall = "stall";
constexpr const char* kOnStallInKernel = "stall-in-kernel";
constexpr const char* kOnDeadlock = "deadlock";
constexpr const char* kOnUndecided = "undecided";

// Counters and stacks tell these apart, so only those that fit are listed. The reason's other causes all are.
constexpr auto kCausesToldApart =
    std::to_array<std::string_view>({"slow-rank", "rank-divergence", "gpu-fault", "link-fault", "frozen-process",
                                     "transport-setting", "library-version"});

std::vector<std::string> fitting_causes(const JobRanks& job, const Standstill& standstill) {
  if (standstill.kind == Standstill::Kind::silent) return {"node-failure"};
  if (standstill.kind == Standstill::Kind::link) return {"link-fault"};
  if (standstill.kind == Standstill::Kind::mismatch || standstill.kind == Standstill::Kind::deadlock)
    return {"rank-divergence"};
  if (standstill.kind == Standstill::Kind::gpu) return {"gpu-fault", "stuck-kernel"};
  if (standstill.kind == Standstill::Kind::undecided) return {"slow-rank", "gpu-fault", "stuck-kernel"};
  if (standstill.culprits.empty()) return {"program-bug"};
  const JobRanks::Rank& culprit = job.ranks[standstill.culprits.front()];
  if (culprit.seen->has_exited) return {"rank-divergence"};
  return {culprit.is_in_state(Stack::State::frozen) ? "frozen-process" : "slow-rank"};
}

// A next step gets pasted into a shell, so each part of a command is one quoted word.
Fields values_for_live_job(const JobRanks& job, const Standstill& standstill, std::string_view kube_namespace) {
  Fields values;
  const JobRanks::Rank& rank = job.ranks[standstill.culprits.empty() ? 0 : standstill.culprits.front()];
  if (!standstill.culprits.empty() && !rank.seen->has_exited) {
    values["pid"] = std::to_string(rank.seen->pid);
    if (!rank.seen->gpu.empty()) values["gpu"] = shell_word(rank.seen->gpu);
    if (rank.stack() != nullptr) values["code"] = rank.stack()->place;
  }
  const stall::PodActivity& pod = standstill.silent_pods.empty() ? *rank.pod : *standstill.silent_pods.front();
  if (!pod.node.empty()) {
    values["node"] = shell_word(pod.node);
    values["the_node"] = "node " + values["node"];
  }
  if (kube_namespace.empty()) return values;
  values["kubectl"] = "kubectl -n " + shell_word(kube_namespace);
  values["pod"] = shell_word(pod.pod);
  values["logs"] = values["kubectl"] + " logs " + values["pod"] + " --tail 50";
  values["context"] = values["logs"];
  values["exec"] = values["kubectl"] + " exec " + values["pod"] + " -- ";
  return values;
}

// The key of `next-on` that fits best. A cause that lacks it has kOnStall's advice.
const char* kind_of_stall(const JobRanks& job, const Standstill& standstill) {
  if (standstill.kind == Standstill::Kind::deadlock) return kOnDeadlock;
  if (standstill.kind == Standstill::Kind::undecided) return kOnUndecided;
  const Stack* stack = standstill.culprits.empty() ? nullptr : job.ranks[standstill.culprits.front()].stack();
  return stack != nullptr && stack->is_uninterruptible ? kOnStallInKernel : kOnStall;
}

const std::string& next_on_stall(const CauseEntry& entry, const char* kind) {
  if (entry.next_on.contains(kind)) return entry.next_on.at(kind);
  return entry.next_on.contains(kOnStall) ? entry.next_on.at(kOnStall) : entry.next;
}

}  // namespace

void advise_on_standstill(const Catalogue& catalogue, const JobRanks& job, const Standstill& standstill,
                          std::string_view kube_namespace, Verdict& verdict) {
  std::vector<std::string> ids = fitting_causes(job, standstill);
  for (const std::string& id : catalogue.reason(verdict.reason)->causes) {
    if (std::ranges::count(kCausesToldApart, id) == 0 && std::ranges::count(ids, id) == 0) ids.push_back(id);
  }
  Fields values = values_for_live_job(job, standstill, kube_namespace);
  values["waiting_code"] = verdict.waiting_code;
  for (const std::string& id : ids) {
    const CauseEntry& entry = *catalogue.cause(id);
    const std::string& next = next_on_stall(entry, kind_of_stall(job, standstill));
    verdict.causes.push_back({.id = id, .why = entry.why, .next = fill(next, values)});
  }
  verdict.next = verdict.causes.front().next;
}

}  // namespace whichrank::diagnosis
