// RAS sees the whole job, but one sample of a healthy job also shows ranks behind, and it counts no send or receive.

#include <fmt/core.h>

#include <algorithm>

#include "lib/diagnosis/analyzers/hypothesis.h"
#include "lib/waits/from_ras.h"

namespace whichrank::diagnosis {
namespace {

using RasState = RasSuspect::State;

bool uses_transfers(const Job& job) {
  const auto is_transfer = [](const Event& event) {
    const std::string& name = event.field("operation");
    return name == "SEND" || name == "RECV" || name == "COALESCED";
  };
  return std::any_of(job.events.begin(), job.events.end(), is_transfer) ||
         std::any_of(job.traces.begin(), job.traces.end(), [](const auto& trace) {
           const auto& groups = trace.second->groups;
           return !groups.empty() && groups.front().pending && groups.front().pending->peer;
         });
}

Suspect locate(const Job& job, const RasSuspect& process) {
  if (process.rank) return {process.rank, job.pod_of(*process.rank)};
  // Pods use the same few process ids, so an id alone must be unique.
  const Pod* at_address = job.pod_at(process.address);
  Suspect found{.pod = at_address};
  int owners = 0;
  for (const Pod& pod : job.pods) {
    if (pod.digest == nullptr || (at_address != nullptr && &pod != at_address)) continue;
    for (const Process& known : pod.digest->processes) {
      if (known.pid != process.pid) continue;
      ++owners;
      found = {known.rank, &pod};
    }
  }
  if (owners > 1) return {};
  if (found.pod != nullptr && !found.rank && found.pod->laid_out && found.pod->ranks.size() == 1)
    found.rank = found.pod->ranks[0];
  if (found.pod == nullptr && !process.address.starts_with("127.")) found.host = process.address;
  return found;
}

std::string what_it_did(const RasSuspect& process) {
  if (process.state == RasState::behind) return "has not launched " + process.operation;
  return process.state == RasState::dead ? "is gone" : "does not answer";
}

}  // namespace

std::optional<Hypothesis> explain_ras(const Job& job, const RankStates& states, bool failed) {
  std::vector<const RasSample*> samples;
  for (const Pod& pod : job.pods) {
    for (std::size_t i = 0; pod.digest != nullptr && i < pod.digest->ras.size(); ++i)
      samples.push_back(&pod.digest->ras[i]);
  }
  const std::optional<RasSuspect> agreed = waits::agreed_suspect(samples);
  if (!agreed) return std::nullopt;
  const RasSuspect& process = *agreed;
  const std::string finding = fmt::format("process {} on {} {}", process.pid, process.address, what_it_did(process));
  if (!failed && samples.size() < 2 && process.state != RasState::dead) {
    return Hypothesis{.notes = {"RAS says that " + finding +
                                ", which one sample of a healthy job can also show. "
                                "Take another: if the two agree, the job has stalled."}};
  }
  const Suspect suspect = locate(job, process);
  const bool is_waiting = suspect.rank && states.is_waiting(*suspect.rank);
  if (!waits::position_from_ras(process, is_waiting, uses_transfers(job)).waits_for_nobody()) return std::nullopt;
  Hypothesis hypothesis{
      .owner = Owner::unknown,
      .evidence = {{.source = samples.front()->source, .text = upper_first(finding), .rank = suspect.rank}}};
  if (!failed) hypothesis.reason = process.state == RasState::dead ? reasons::kPeerLost : reasons::kCollectiveStalled;
  if (suspect.rank || suspect.pod != nullptr || !suspect.host.empty()) hypothesis.culprits = {suspect};
  const std::string who =
      hypothesis.culprits.empty() ? fmt::format("Process {}", process.pid) : name_suspects(job, hypothesis.culprits);
  hypothesis.summary = fmt::format("{} {}, says NCCL's RAS; the other ranks wait for it.", who, what_it_did(process));
  hypothesis.causes = {process.state == RasState::behind ? "slow-rank" : "peer-died"};
  if (!failed && process.state == RasState::unresponsive) hypothesis.causes = {"frozen-process", "peer-died"};
  return hypothesis;
}

}  // namespace whichrank::diagnosis
