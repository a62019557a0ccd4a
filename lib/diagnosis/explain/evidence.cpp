#include "lib/diagnosis/explain/evidence.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/base/text.h"
#include "lib/diagnosis/timeline/ordering.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostQuotes = 6;
constexpr std::size_t kMostNotes = 12;

struct Kind {
  const Event* example = nullptr;
  std::int64_t count = 0;
};

// Each rule once. Its example is quoted if any is, and a culprit's if any is.
template <typename Test>
std::vector<Kind> kinds_of(const Job& job, const std::set<const Pod*>& guilty, Test test) {
  const auto merit = [&](const Event* event) {
    return std::tuple(!event->seen->text.empty(), guilty.contains(event->pod), event->rank.has_value());
  };
  std::vector<Kind> kinds;
  std::unordered_map<const Rule*, std::size_t> places;
  for (const Event& event : job.events) {
    if (!test(event)) continue;
    const auto [place, is_new] = places.try_emplace(event.rule, kinds.size());
    if (is_new) kinds.push_back({&event});
    Kind& kind = kinds[place->second];
    kind.count += event.seen->count;
    if (merit(&event) > merit(kind.example)) kind.example = &event;
  }
  return kinds;
}

std::string text_of(const Event& event) {
  if (!event.seen->text.empty()) return event.seen->text;
  return fmt::format("({})", event.rule->says.empty() ? event.seen->rule : fill(event.rule->says, event.seen->fields));
}

std::string place_of(const Observation& seen) {
  return seen.line > 0 ? fmt::format("{}:{}", seen.source, seen.line) : seen.source;
}

const char* why_only_a_note(const Event& error) {
  if (error.source == Event::Source::kernel) return "Nothing ties the job to";
  const bool nothing_followed = error.steps_after == 0 && !error.seen->output_until;
  if (error.demoted_by == kNoExitPass && nothing_followed) return "No container has died of";
  return "The job went on from";
}

}  // namespace

void add_demotions(const Job& job, Verdict& verdict) {
  constexpr std::size_t kMostDemotions = 32;
  std::map<std::pair<const Rule*, std::string_view>, std::size_t> indices;
  for (const Event& event : job.events) {
    if (event.demoted_by.empty() || !event.rule->fails()) continue;
    const Observation& error = *event.seen;
    if (const auto known = indices.find({event.rule, event.demoted_by}); known != indices.end()) {
      verdict.demotions[known->second].error.count += error.count;
    } else if (indices.size() < kMostDemotions) {
      indices[{event.rule, event.demoted_by}] = verdict.demotions.size();
      verdict.demotions.push_back(
          {std::string(event.demoted_by),
           {error.source, error.line, text_of(event), error.count, event.pod->name, event.rank, error.time}});
    }
  }
}

void add_evidence(const Job& job, const Event* first, const Hypothesis& hypothesis, Verdict& verdict) {
  std::set<const Pod*> guilty;
  for (const Suspect& suspect : hypothesis.culprits) guilty.insert(suspect.pod);
  std::set<int> guilty_ranks;
  for (const Suspect& suspect : hypothesis.culprits) guilty_ranks.insert(suspect.rank.value_or(-1));
  std::vector<Kind> kinds = kinds_of(job, guilty, [&](const Event& event) {
    if (event.relevance != Event::Relevance::active) return false;
    if (event.rule->fact == Fact::progress_report)
      return first != nullptr && first->rule->waited && event.rank && guilty_ranks.contains(*event.rank);
    return event.rule->fails() || event.promoted ||
           (event.rule->role == Role::warning && first != nullptr && first->rule->weight < kRootWeight);
  });
  const auto importance = [&](const Kind& kind) {
    const Rule* rule = kind.example->rule;
    if (first != nullptr && rule == first->rule) return kMostWeight + 1;
    return rule->fails() ? rule->weight : kWaitingWeight;
  };
  std::stable_sort(kinds.begin(), kinds.end(),
                   [&](const Kind& a, const Kind& b) { return importance(a) > importance(b); });
  // How the victims ended is of no interest once something better is known.
  if (!kinds.empty() && kinds.front().example->rule->weight >= kWaitingWeight) {
    std::erase_if(kinds, [&](const Kind& kind) { return importance(kind) < kQuotedWeight; });
  }
  kinds.resize(std::min(kinds.size(), kMostQuotes));
  for (const auto& [event, count] : kinds) {
    const Observation& seen = *event->seen;
    verdict.evidence.push_back(
        {seen.source, seen.line, text_of(*event), count, event->pod->name, event->rank, seen.time});
  }
  verdict.evidence.insert(verdict.evidence.begin() + (kinds.empty() ? 0 : 1), hypothesis.evidence.begin(),
                          hypothesis.evidence.end());
}

void add_timeline(const Job& job, Verdict& verdict) {
  constexpr std::size_t kMostEntries = 12;
  struct Entry {
    const Event* first = nullptr;
    std::vector<int> ranks;
  };
  std::map<const Rule*, Entry> by_rule;
  for (const Event& event : job.events) {
    if (event.relevance == Event::Relevance::passed || (!event.rule->fails() && !event.promoted)) continue;
    Entry& entry = by_rule[event.rule];
    if (entry.first == nullptr || (event.seen->time && event.seen->time < entry.first->seen->time))
      entry.first = &event;
    if (event.rank) entry.ranks.push_back(*event.rank);
  }
  std::vector<Entry> entries;
  entries.reserve(by_rule.size());
  for (auto& [rule, entry] : by_rule) entries.push_back(std::move(entry));
  const auto nearness = [](const Entry& entry) {
    return std::pair(entry.first->relevance == Event::Relevance::active, entry.first->rule->weight);
  };
  std::stable_sort(entries.begin(), entries.end(),
                   [&](const Entry& a, const Entry& b) { return nearness(a) > nearness(b); });
  entries.resize(std::min(entries.size(), kMostEntries));

  std::vector<Evidence>& timeline = verdict.timeline;
  if (verdict.last_step) {
    timeline.push_back({.text = fmt::format("The job printed step {}.", *verdict.last_step)});
    for (const Pod& pod : job.pods) {
      if (pod.digest != nullptr) timeline[0].time = std::max(timeline[0].time, pod.digest->last_progress_at);
    }
  }
  for (const auto& [event, ranks] : entries) {
    const std::string who = !event->rule->subject.empty() ? event->rule->subject
                            : !ranks.empty()              ? upper_first(name_ranks(RankSet(ranks)))
                            : job.members > 1             ? "Pod " + event->pod->name
                                                          : "A process";
    const std::string text = clause(who, fill(event->rule->says, event->seen->fields)) + ".";
    if (std::any_of(timeline.begin(), timeline.end(), [&](const Evidence& entry) { return entry.text == text; }))
      continue;
    timeline.push_back({.text = text, .pod = event->pod->name, .rank = event->rank, .time = event->seen->time});
  }
  // Dumps alone tell no more than when each rank made its last call.
  if (entries.empty()) timeline.insert(timeline.end(), verdict.evidence.begin(), verdict.evidence.end());
  if (std::all_of(timeline.begin(), timeline.end(), [](const Evidence& entry) { return entry.time.has_value(); })) {
    std::stable_sort(timeline.begin(), timeline.end(),
                     [](const Evidence& a, const Evidence& b) { return a.time < b.time; });
  } else {
    for (Evidence& entry : timeline) entry.time.reset();
  }
}

void add_notes(const Job& job, Verdict& verdict) {
  std::vector<std::string> notes;
  if (std::string note = job.earlier_runs.note(verdict.failed()); !note.empty()) notes.push_back(std::move(note));
  if (job.restarted) notes.emplace_back("The job failed, was restarted by its launcher, and trained on.");
  for (const auto& [event, count] :
       kinds_of(job, {}, [](const Event& e) { return e.relevance == Event::Relevance::passed; })) {
    if (event->source == Event::Source::pod_status) continue;
    notes.push_back(fmt::format("{} this error{} ({}): {}", why_only_a_note(*event),
                                count > 1 ? fmt::format(", {} times", count) : "", place_of(*event->seen),
                                shorten(text_of(*event), 200)));
  }
  for (const auto& [event, count] : kinds_of(job, {}, [](const Event& e) {
         return e.rule->role == Role::warning && !e.promoted && !e.rule->says.empty() && !e.rule->is(Trait::last_words);
       })) {
    notes.push_back(
        fmt::format("A process {} ({}).", fill(event->rule->says, event->seen->fields), place_of(*event->seen)));
  }
  const auto is_of_a_restart = [](const Event& event) {
    return event.relevance == Event::Relevance::later_attempt && event.rule->fails();
  };
  const auto again = std::find_if(job.events.begin(), job.events.end(), is_of_a_restart);
  if (again != job.events.end()) {
    notes.push_back(
        fmt::format("The workers were restarted and failed again ({}, {}). This verdict is on the first attempt.",
                    again->rule->reason, place_of(*again->seen)));
  }
  for (const Pod& pod : job.pods) {
    if (pod.digest == nullptr) continue;
    notes.insert(notes.end(), pod.digest->notes.begin(), pod.digest->notes.end());
    for (const Finding& finding : pod.digest->findings) {
      if (finding.status == Status::fail)
        notes.push_back(fmt::format("The preflight check {} failed: {}", finding.id, finding.summary));
    }
  }
  std::set<std::string> said;
  std::size_t left_out = 0;
  for (std::string& note : notes) {
    if (!said.insert(note).second) continue;
    if (verdict.notes.size() < kMostNotes) {
      verdict.notes.push_back(std::move(note));
    } else {
      ++left_out;
    }
  }
  if (left_out > 0) verdict.notes.push_back(fmt::format("{} more notes are left out.", left_out));
}

}  // namespace whichrank::diagnosis
