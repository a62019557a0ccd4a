#include "lib/model/digest.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "lib/base/text.h"
#include "lib/model/digest_limits.h"

namespace whichrank {
namespace {

// Captures that hold a sentence or a path, and not a name or a number.
constexpr std::array kFreeTextFields{"detail", "code", "remedy", "path"};

template <typename T>
void keep_first(std::vector<T>& items, std::size_t most) {
  if (items.size() > most) items.resize(most);
}

void keep_last_lines(Digest& digest, std::size_t most) {
  auto& lines = digest.last_lines;
  if (lines.size() > most) lines.erase(lines.begin(), lines.end() - static_cast<std::ptrdiff_t>(most));
}

// Such errors are shed first. Whether a process survived one is for the judge to say.
bool is_passed(const Observation& error) { return error.handled || error.is_followed_by_steps(); }

// The first and the last of a rule keep their text: a job that has printed many may have died of the last.
void quote_first_and_last(Digest& digest) {
  std::map<std::pair<std::string, bool>, std::vector<Observation*>> by_rule;
  for (Observation& seen : digest.observations) by_rule[{seen.rule, is_passed(seen)}].push_back(&seen);
  for (const auto& [rule, all] : by_rule) {
    for (std::size_t i = 1; i + 1 < all.size(); ++i) all[i]->text.clear();
  }
}

void shorten_quotes(Digest& digest, std::size_t limit) {
  for (Observation& observation : digest.observations) {
    observation.text = shorten(observation.text, limit);
    for (auto& [name, value] : observation.fields) value = shorten(value, std::max<std::size_t>(limit / 2, 48));
  }
  for (std::string& line : digest.last_lines) line = shorten(line, limit);
}

void keep_recent_operations(Digest& digest, std::size_t most) {
  for (FlightRecord& trace : digest.traces) {
    for (GroupProgress& group : trace.groups) {
      auto& recent = group.recent;
      if (recent.size() > most) recent.erase(recent.begin(), recent.end() - static_cast<std::ptrdiff_t>(most));
    }
  }
}

// A rank's place in a group is lost, but not whether the rank waits or for whom.
void keep_groups(Digest& digest, std::size_t most) {
  std::set<std::string> used;
  for (FlightRecord& trace : digest.traces) {
    keep_first(trace.groups, most);
    for (const GroupProgress& group : trace.groups) {
      if (group.pending) used.insert(group.group);
    }
  }
  std::erase_if(digest.groups, [&](const auto& group) { return !used.contains(group.first); });
}

void drop_context(Digest& digest) {
  digest.source.clear();
  digest.last_lines.clear();
  digest.findings.clear();
  digest.notes.clear();
  digest.rdma_errors.clear();
  keep_first(digest.processes, 8);
  keep_first(digest.hosts, 1);
  keep_first(digest.addresses, 1);
}

void drop_traces(Digest& digest) {
  std::vector<int> waiting = digest.waiting.ranks();
  for (const FlightRecord& trace : digest.traces) {
    if (!trace.groups.empty() && trace.groups.front().pending) waiting.push_back(trace.rank);
  }
  digest.waiting = RankSet(std::move(waiting));
  digest.traces.clear();
  digest.groups.clear();
}

void keep_bare_minimum(Digest& digest) {
  Digest bare{.pod = digest.pod, .is_pod = digest.is_pod, .excerpt = true, .observations = digest.observations};
  for (Observation& observation : bare.observations) {
    observation = {.rule = shorten(observation.rule, 64),
                   .reason = shorten(observation.reason, 32),
                   .weight = observation.weight,
                   .rank = observation.rank,
                   .steps_after = observation.steps_after,
                   .uncaught = observation.uncaught,
                   .handled = observation.handled,
                   .output_until = observation.output_until};
  }
  digest = std::move(bare);
}

}  // namespace

// A rule's first and last messages outlast those in between, and errors that the job went on from go first.
void keep_observations(Digest& digest, std::size_t most) {
  if (digest.observations.size() <= most) return;
  std::map<std::pair<std::string, bool>, int> seen;
  std::map<std::string, std::int64_t> last;
  for (const Observation& observation : digest.observations) last[observation.rule] = observation.order;
  std::vector<std::pair<std::array<std::int64_t, 4>, Observation>> ranked;
  for (Observation& observation : digest.observations) {
    const bool passed = is_passed(observation);
    const bool is_first = seen[{observation.rule, passed}]++ == 0;
    const int place = is_first ? 0 : last[observation.rule] == observation.order ? 1 : 2;
    const std::array<std::int64_t, 4> key{passed && !is_first ? 2 : place, passed, -observation.weight,
                                          observation.order};
    ranked.emplace_back(key, std::move(observation));
  }
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  digest.observations = std::vector<Observation>();
  for (std::size_t i = 0; i < most; ++i) digest.observations.push_back(std::move(ranked[i].second));
  std::stable_sort(digest.observations.begin(), digest.observations.end(),
                   [](const Observation& a, const Observation& b) { return a.order < b.order; });
}

std::string encode_digest(const Digest& digest, std::size_t limit) {
  constexpr std::size_t kSmallestObservation = 64;  // writing out a flood only to measure it would cost megabytes
  std::string text = digest.observations.size() * kSmallestObservation > limit ? "" : dump_json(to_json(digest));
  if (!text.empty() && text.size() <= limit) return text;
  Digest d = digest;
  const std::function<void()> steps[] = {
      [&] {
        quote_first_and_last(d);
        keep_observations(d, 256);
        keep_first(d.processes, 64);
      },
      [&] {
        shorten_quotes(d, 200);
        keep_groups(d, 16);
        keep_recent_operations(d, 4);
      },
      [&] { keep_observations(d, 48); },
      [&] {
        keep_recent_operations(d, 2);
        keep_last_lines(d, 3);
      },
      [&] { keep_observations(d, 32); },
      [&] { keep_recent_operations(d, 0); },
      [&] {
        keep_observations(d, 16);
        keep_groups(d, 8);
      },
      [&] {
        keep_observations(d, 8);
        keep_groups(d, 3);
        shorten_quotes(d, 120);
      },
      [&] {
        drop_context(d);
        keep_groups(d, 1);
      },
      [&] { keep_observations(d, 4); },
      [&] { drop_traces(d); },
      [&] {
        keep_observations(d, 2);
        d.ras.clear();
        d.processes.clear();
      },
      [&] { keep_observations(d, 1); },
      [&] { remove_quotes(d); },
      [&] { keep_bare_minimum(d); },
  };
  for (const auto& shed : steps) {
    shed();
    text = dump_json(to_json(d));
    if (text.size() <= limit) break;
  }
  return text;
}

void add_report(Digest& digest, const Digest& report) {
  digest.groups.insert(report.groups.begin(), report.groups.end());
  digest.traces.insert(digest.traces.end(), report.traces.begin(), report.traces.end());
  digest.ras.insert(digest.ras.end(), report.ras.begin(), report.ras.end());
  digest.findings.insert(digest.findings.end(), report.findings.begin(), report.findings.end());
  digest.notes.insert(digest.notes.end(), report.notes.begin(), report.notes.end());
  digest.world_size = std::max(digest.world_size, report.world_size);
}

void remove_quotes(Digest& digest) {
  digest.last_lines.clear();
  if (digest.nan_run) digest.nan_run->text.clear();
  for (Observation& observation : digest.observations) {
    observation.text.clear();
    for (const char* name : kFreeTextFields) observation.fields.erase(name);
  }
}

}  // namespace whichrank
