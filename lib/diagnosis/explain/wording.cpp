#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "lib/base/text.h"
#include "lib/diagnosis/analyzers/hypothesis.h"
#include "lib/waits/from_dumps.h"

namespace whichrank::diagnosis {
namespace {

std::string name_some(const char* noun, const std::set<std::string>& names) {
  constexpr std::size_t kMost = 3;
  if (names.size() > kMost) return fmt::format("{} {}s", names.size(), noun);
  return fmt::format("{}{} {}", noun, names.size() > 1 ? "s" : "", join({names.begin(), names.end()}, ", "));
}

// Hosts and tasks that share a file are no pods.
const char* noun_for(const Pod* pod) { return pod != nullptr && pod->label == "host" ? "host" : "pod"; }

bool is_worth_naming(const Job& job, const Pod* pod) {
  if (pod == nullptr || pod->name.empty() || pod->label == "task") return false;
  const bool is_rest_of_shared_file =
      pod->label.empty() && pod->digest != nullptr && pod->digest->excerpt && !pod->digest->is_pod &&
      std::any_of(job.pods.begin(), job.pods.end(), [](const Pod& other) { return !other.label.empty(); });
  return !is_rest_of_shared_file;
}

// A digest lists every rank that waited, also where it has no room for their messages.
void add_waiters_without_events(const Job& job, std::vector<int>& ranks) {
  std::set<int> with_events;
  for (const Event& event : job.events) {
    if (event.rank && event.rule->waited && event.field(field::kOthersDropped).empty()) with_events.insert(*event.rank);
  }
  for (const Pod& pod : job.pods) {
    if (!pod.has_output() || pod.digest->waiting.size() > std::ssize(pod.ranks)) continue;
    if (pod.outlived_a_wait || job.earlier_runs.leaves_out_part_of(*pod.digest)) continue;
    for (const int rank : pod.digest->waiting.ranks()) {
      if (!with_events.contains(rank)) ranks.push_back(rank);
    }
  }
}

}  // namespace

bool uses_rdma(const Job& job) {
  return std::any_of(job.pods.begin(), job.pods.end(), [](const Pod& pod) {
    return pod.digest != nullptr && (pod.digest->transport == "IB" || pod.digest->transport == "EFA");
  });
}

std::string clause(const std::string& who, const std::string& says) {
  const bool several = who.starts_with("Ranks ") || who.starts_with("Pods ") || who.starts_with("Hosts ") ||
                       who.starts_with("Some ") || who.starts_with("At least ranks ") ||
                       std::isdigit(static_cast<unsigned char>(who[0])) != 0;
  for (const auto& [one, many] :
       {std::pair<std::string_view, const char*>("was ", "were "), {"has ", "have "}, {"lacks ", "lack "}}) {
    if (several && says.starts_with(one)) return who + " " + many + says.substr(one.size());
  }
  return who + " " + says;
}

std::string name_ranks(const RankSet& ranks) { return (ranks.size() == 1 ? "rank " : "ranks ") + ranks.text(4); }

std::string name_operation(std::string_view name, std::optional<std::int64_t> sequence) {
  const std::string text = waits::canonical_name(name);
  if (text.empty()) return "a collective";
  return sequence ? fmt::format("{} #{}", text, *sequence) : text;
}

std::vector<Suspect> suspects_of(const Job& job, const std::vector<int>& ranks) {
  std::vector<Suspect> suspects;
  suspects.reserve(ranks.size());
  for (const int rank : ranks) suspects.push_back({rank, job.pod_of(rank)});
  return suspects;
}

Culprit to_culprit(const Suspect& suspect) {
  const Pod* pod = suspect.pod;
  return {suspect.rank, pod != nullptr ? pod->name : "",
          pod != nullptr && pod->state != nullptr ? printable(pod->state->node) : suspect.host};
}

std::string name_suspects(const Job& job, const std::vector<Suspect>& suspects) {
  std::vector<int> ranks;
  std::set<std::string> pods;
  for (const Suspect& suspect : suspects) {
    if (suspect.rank) ranks.push_back(*suspect.rank);
    if (suspect.pod != nullptr) pods.insert(suspect.pod->name);
  }
  const Pod* const pod = suspects.empty() ? nullptr : suspects.front().pod;
  if (suspects.size() == 1) {
    Culprit culprit = to_culprit(suspects.front());
    // One file's name tells its reader nothing.
    if (job.members < 2 && culprit.rank && culprit.node.empty()) culprit.pod.clear();
    if (!is_worth_naming(job, pod)) culprit.pod.clear();
    if (!culprit.pod.empty() && pod->label == "host")
      return culprit.rank ? fmt::format("Rank {} (host {})", *culprit.rank, culprit.pod) : "Host " + culprit.pod;
    return culprit == Culprit() ? "A process" : upper_first(to_text(culprit));
  }
  if (ranks.size() < suspects.size()) return upper_first(name_some(noun_for(pod), pods));
  const bool names_place = pods.size() == 1 && job.members > 1 && is_worth_naming(job, pod);
  const std::string place = names_place ? fmt::format(" ({} {})", noun_for(pod), *pods.begin()) : "";
  return upper_first(name_ranks(RankSet(ranks))) + place;
}

std::string name_printers(const Job& job, const Event& first) {
  if (!first.rule->subject.empty()) return first.rule->subject;
  std::vector<int> ranks;
  bool some_are_missing = false;
  std::set<std::string> pods;
  std::set<std::string> hosts;
  std::set<std::pair<std::optional<int>, std::string>> processes;
  for (const Event& event : job.events) {
    if (!event.is_active_failure() || event.rule->reason != first.rule->reason ||
        event.rule->weight != first.rule->weight)
      continue;
    if (event.rank) ranks.push_back(*event.rank);
    if (event.rule != first.rule) continue;
    some_are_missing = some_are_missing || !event.field(field::kOthersDropped).empty();
    pods.insert(event.pod->name);
    if (!event.seen->host.empty()) hosts.insert(event.seen->host);
    if (event.seen->pid || !event.field("group_rank").empty())
      processes.emplace(event.seen->pid, event.field("group_rank"));
  }
  const bool are_listed = first.is_timeout();
  if (are_listed && !ranks.empty()) add_waiters_without_events(job, ranks);
  if (!ranks.empty())
    return upper_first((some_are_missing && !are_listed ? "at least " : "") + name_ranks(RankSet(ranks)));
  if ((job.members > 1 || first.pod->state != nullptr) && is_worth_naming(job, first.pod))
    return upper_first(name_some(noun_for(first.pod), pods));
  const std::string place = hosts.empty() ? "" : " on " + name_some("host", hosts);
  if (processes.size() > 1) return fmt::format("{} processes{}", processes.size(), place);
  if (first.seen->local_rank) return fmt::format("The process with local rank {}{}", *first.seen->local_rank, place);
  return "A process" + place;
}

}  // namespace whichrank::diagnosis
