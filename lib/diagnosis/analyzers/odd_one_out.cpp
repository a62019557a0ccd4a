// Failures that every rank reports, where something else in the logs tells one rank from the rest.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/diagnosis/analyzers/hypothesis.h"
#include "lib/waits/stacks.h"

namespace whichrank::diagnosis {
namespace {

using RankAndPod = std::pair<std::optional<int>, const Pod*>;

// One event for each process that can be told from the others.
template <typename Test>
std::map<RankAndPod, const Event*> by_process(const Job& job, Test test) {
  std::map<RankAndPod, const Event*> events;
  for (const Event& event : job.events) {
    if (test(event) && (event.rank || (event.pod->is_member && job.members > 1)))
      events.try_emplace({event.rank, event.pod}, &event);
  }
  return events;
}

Evidence quote_of(const Event& event, std::string text) {
  return {.source = event.seen->source,
          .line = event.seen->line,
          .text = std::move(text),
          .pod = event.pod->name,
          .rank = event.rank};
}

}  // namespace

// Reducing the gradients spreads one rank's NaN to all of them by the next step.
std::optional<Hypothesis> explain_not_finite(const Job& job, const Hypothesis& raised) {
  const auto losses =
      by_process(job, [](const Event& e) { return e.rule->fact == Fact::not_finite && e.number("step"); });
  if (losses.size() < 2 || std::ssize(losses) < std::max(job.world_size, job.members)) return std::nullopt;
  const auto is_earlier = [](const auto& a, const auto& b) {
    return a.second->number("step") < b.second->number("step");
  };
  const auto first = std::min_element(losses.begin(), losses.end(), is_earlier);
  const auto with_first =
      std::count_if(losses.begin(), losses.end(), [&](const auto& other) { return !is_earlier(*first, other); });
  if (with_first > 1) return std::nullopt;
  Hypothesis hypothesis{.culprits = {{.rank = first->first.first, .pod = first->first.second}}};
  hypothesis.summary =
      fmt::format("{} had a loss of NaN first, at step {}; then {}", name_suspects(job, hypothesis.culprits),
                  first->second->field("step"), lower_first(raised.summary));
  return hypothesis;
}

// The store says how many came. If that many pods printed no failure, they are the ones that did not.
std::optional<Hypothesis> explain_absent(const Job& job, const Event& first, const Hypothesis& raised) {
  const std::int64_t expected = first.number("expected").value_or(0);
  const std::int64_t missing = expected - first.number("joined").value_or(expected);
  if (missing <= 0 || expected != job.members) return std::nullopt;
  std::set<const Pod*> complained;
  for (const Event& event : job.events) {
    if (event.rule->fails() && event.source == Event::Source::log) complained.insert(event.pod);
  }
  Hypothesis hypothesis{.owner = Owner::unknown, .causes = {"slow-rank"}};
  for (const Pod& pod : job.pods) {
    if (!pod.is_member || complained.contains(&pod)) continue;
    if (!pod.has_output() || pod.digest->excerpt) return std::nullopt;
    Suspect& suspect = hypothesis.culprits.emplace_back(Suspect{.pod = &pod});
    if (pod.laid_out && pod.ranks.size() == 1) suspect.rank = pod.ranks.front();
  }
  if (std::ssize(hypothesis.culprits) != missing) return std::nullopt;
  hypothesis.summary = fmt::format("{} never reached the rendezvous; {}", name_suspects(job, hypothesis.culprits),
                                   lower_first(raised.summary));
  return hypothesis;
}

// A waiting rank blocks wherever it next needs the GPU, so only agreement among all the others singles one out.
std::optional<Hypothesis> explain_stacks(const Job& job, const RankStates& states, const std::string& what_happened) {
  constexpr std::size_t kFewestStacks = 3;
  const auto stacks =
      by_process(job, [](const Event& e) { return e.rule->fact == Fact::frame && !e.field(field::kCode).empty(); });
  if (stacks.size() < kFewestStacks || std::ssize(stacks) < std::max(job.world_size, job.members)) return std::nullopt;
  std::set<const Pod*> pods_that_waited;
  for (const Event& event : job.events) {
    if (event.shows_waiting()) pods_that_waited.insert(event.pod);
  }
  std::vector<const Event*> events;
  std::vector<waits::PrintedStack> printed;
  std::set<std::string_view> source_lines;
  for (const auto& [process, event] : stacks) {
    events.push_back(event);
    printed.push_back({event->field(field::kCode),
                       event->rank ? states.is_waiting(*event->rank) : pods_that_waited.contains(event->pod)});
    source_lines.insert(printed.back().source_line);
  }
  const std::vector<int> odd = waits::compare_stacks(waits::positions_from_printed_stacks(printed), true).odd;
  if (odd.size() != 1 || source_lines.size() != 2) return std::nullopt;
  const Event& event = *events[odd.front()];
  const std::string_view odd_line = printed[odd.front()].source_line;
  if (std::ranges::count(printed, odd_line, &waits::PrintedStack::source_line) > 1) return std::nullopt;
  source_lines.erase(odd_line);
  Hypothesis hypothesis{.culprits = {{.rank = event.rank, .pod = event.pod}},
                        .owner = Owner::unknown,
                        .causes = {"slow-rank", "rank-divergence"}};
  hypothesis.summary =
      fmt::format("{}; {} was at {}, and every other at {}.", what_happened,
                  lower_first(name_suspects(job, hypothesis.culprits)), odd_line, *source_lines.begin());
  hypothesis.evidence.push_back(quote_of(event, fmt::format("Its stack was at {}", odd_line)));
  return hypothesis;
}

}  // namespace whichrank::diagnosis
