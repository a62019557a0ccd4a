#include "operator/publish/incident_ledger.h"

#include <algorithm>

namespace whichrank::op {
namespace {

using IncidentState = jobs::IncidentRecord::State;

constexpr std::size_t kMostOccurrences = 64;
constexpr Seconds kShortestCountInterval = 2s;  // while a large job's pods end one after another

void reopen(jobs::IncidentRecord& incident) {
  incident.state = IncidentState::open;
  incident.ended.reset();
  incident.how.clear();
  incident.by.clear();
}

// The first word of an end stands, since failed pods are deleted sooner or later. Only a deletion may be explained.
bool says_more(const Ending& ending, const jobs::IncidentRecord& incident) {
  if (incident.how.empty()) return true;
  const bool is_vague = incident.by.empty() && (incident.how == "deleted" || incident.how == "suspended");
  return is_vague && (!ending.by.empty() || ending.how == "suspended");
}

}  // namespace

void Tally::add(const Share& share, WallTime counted_until, WallTime now) {
  gpu_seconds += share.gpu_seconds(counted_until, whole_seconds(now));
  for (const Holding& holding : share.holdings) gpus_held += holding.until ? 0 : holding.gpus;
  is_held |= share.is_held();
  is_lower_bound |= share.is_lower_bound;
  if (share.ending && (!ending || ending->at < share.ending->at)) ending = share.ending;
}

std::optional<jobs::IncidentRecord> settled(const jobs::IncidentRecord& stored, const Tally& tally, Seconds interval,
                                            WallTime now) {
  now = whole_seconds(now);
  const bool was_over = stored.state == IncidentState::over;
  const bool explains = tally.ending && (!tally.is_held || tally.ending->by == kEndedByWhichrank) &&
                        says_more(*tally.ending, stored) &&
                        std::tie(tally.ending->how, tally.ending->by) != std::tie(stored.how, stored.by);
  const Seconds wait = tally.gpus_held == stored.gpus_held ? interval : kShortestCountInterval;
  const bool is_due = tally.is_held ? was_over || tally.must_be_stored || now - stored.counted_until >= wait
                                    : !was_over || tally.gpu_seconds > 0;
  if (!is_due && !explains) return std::nullopt;

  jobs::IncidentRecord next = stored;
  next.gpu_seconds += tally.gpu_seconds;
  next.gpus_held = tally.gpus_held;
  next.counted_until = std::max(now, stored.counted_until);
  if (tally.is_held && was_over) reopen(next);
  if (explains) std::tie(next.how, next.by) = std::tie(tally.ending->how, tally.ending->by);
  if (!tally.is_held && !was_over) {
    next.state = IncidentState::over;
    next.ended = tally.ending ? tally.ending->at : now;
    next.is_lower_bound |= tally.is_lower_bound;
    if (tally.is_lower_bound) next.ended = std::max(*next.ended, stored.counted_until);
  }
  return next;
}

jobs::IncidentRecord abandoned(jobs::IncidentRecord incident) {
  incident.state = IncidentState::over;
  incident.gpus_held = 0;
  incident.ended = incident.counted_until;
  incident.is_lower_bound = true;
  if (incident.how.empty()) incident.how = "unknown";
  return incident;
}

const jobs::Occurrence* find_occurrence(const jobs::IncidentRecord& incident, const std::string& id) {
  const auto found = std::ranges::find_if(
      incident.occurrences, [&](const jobs::Occurrence& each) { return each.id == id && !each.recovered; });
  return found == incident.occurrences.end() ? nullptr : &*found;
}

void add_occurrence(jobs::IncidentRecord& incident, jobs::Occurrence occurrence, double backlog) {
  reopen(incident);
  incident.gpu_seconds += backlog;
  ++incident.count;
  if (incident.occurrences.size() >= kMostOccurrences) incident.occurrences.erase(incident.occurrences.begin() + 1);
  incident.occurrences.push_back(std::move(occurrence));
}

void remove_occurrence(jobs::IncidentRecord& incident, const std::string& id) {
  std::erase_if(incident.occurrences, [&](const jobs::Occurrence& each) { return each.id == id && !each.recovered; });
  incident.count = std::max<std::int64_t>(incident.count - 1, 1);
}

bool recover_occurrence(jobs::IncidentRecord& incident, const std::string& id, const std::string& job_key,
                        WallTime at) {
  for (jobs::Occurrence& each : incident.occurrences) {
    const bool is_earlier = each.job_key == job_key && each.began < whole_seconds(at);
    if (!each.recovered && (each.id == id || is_earlier)) each.recovered = whole_seconds(at);
  }
  return std::ranges::all_of(incident.occurrences, [](const auto& each) { return each.recovered.has_value(); });
}

}  // namespace whichrank::op
