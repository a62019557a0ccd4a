// A dump is a picture of one moment, which need not be the moment of the failure.

#include <algorithm>

#include "lib/diagnosis/analyzers/hypothesis.h"

namespace whichrank::diagnosis {
namespace {

constexpr Seconds kSameMoment = 60s;

// The watchdog gave up on an operation, and this dump does not show the rank waiting anywhere near it.
bool contradicts(const FlightRecord& trace, const Event& report) {
  const std::int64_t sequence = report.number("sequence").value_or(0);
  const auto group = std::find_if(trace.groups.begin(), trace.groups.end(),
                                  [&](const GroupProgress& g) { return g.group == report.field("group"); });
  if (group == trace.groups.end() || !group->exact || (group->pending && group->pending->peer)) return false;
  const bool timed_out_on_transfer = !group->pending && group->enqueued < sequence;
  return !timed_out_on_transfer
             ? group->enqueued < sequence || group->completed > report.number("enqueued").value_or(INT64_MAX)
             : !trace.groups.front().pending;
}

}  // namespace

void drop_stale_traces(Job& job, std::vector<std::string>& notes) {
  std::optional<WallTime> cutoff;
  for (const auto& [rank, trace] : job.traces) {
    if (trace->began) cutoff = std::max(cutoff, std::optional(*trace->began - kSameMoment));
  }
  for (const Event& event : job.events) {
    if (event.rule->fact != Fact::progress_report || !event.rank || event.field("sequence").empty()) continue;
    const auto trace = job.traces.find(*event.rank);
    if (event.relevance == Event::Relevance::active && trace != job.traces.end() && trace->second->newest &&
        contradicts(*trace->second, event)) {
      cutoff = std::max(cutoff, std::optional(*trace->second->newest + 1s));
    }
  }
  std::vector<int> dropped;
  std::erase_if(job.traces, [&](const auto& trace) {
    const bool stale = trace.second->newest && trace.second->newest < cutoff;
    if (stale) dropped.push_back(trace.first);
    return stale;
  });
  if (!dropped.empty()) {
    notes.push_back("Dumps of " + name_ranks(RankSet(std::move(dropped))) +
                    " are from another moment or attempt, and were left out.");
  }
}

bool dumps_precede(const Job& job, const Event& stop) {
  constexpr Seconds kLongWait = 20s;
  constexpr Seconds kBeforeTheSignal = 5s;
  std::optional<WallTime> last_call;
  for (const auto& [rank, trace] : job.traces) last_call = std::max(last_call, trace->newest);
  if (last_call && job.last_progress_at > *last_call + kLongWait) return false;
  if (last_call && stop.seen->time) return *last_call + kLongWait < *stop.seen->time;
  const auto was_asked_for_earlier = [&](const Event& event) {
    return event.rule->fact == Fact::dump_request && event.seen->clock && stop.seen->clock &&
           *event.seen->clock + kBeforeTheSignal < *stop.seen->clock;
  };
  // A scheduler's signal reaches all ranks at once, and none dumps because of it.
  return stop.rule->blame == Blame::none || std::any_of(job.events.begin(), job.events.end(), was_asked_for_earlier);
}

bool outlived_its_dumps(const Job& job) {
  for (const Event& event : job.events) {
    if (!job.sampled && event.rule->fact == Fact::dump_request && event.seen->steps_after > 0) return true;
  }
  // No rank can finish many collectives that another member has yet to enqueue.
  constexpr std::int64_t kBuffered = 4;
  std::unordered_map<std::string_view, std::pair<std::int64_t, std::int64_t>> extremes;
  for (const auto& [rank, trace] : job.traces) {
    for (const GroupProgress& group : trace->groups) {
      if (!group.exact) continue;
      auto& [least_enqueued, most_completed] =
          extremes.try_emplace(group.group, INT64_MAX - kBuffered, 0).first->second;
      least_enqueued = std::min(least_enqueued, group.enqueued);
      most_completed = std::max(most_completed, group.completed);
      if (most_completed > least_enqueued + kBuffered) return true;
    }
  }
  return false;
}

}  // namespace whichrank::diagnosis
