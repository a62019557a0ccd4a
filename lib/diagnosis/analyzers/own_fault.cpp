// Failures that a message describes by itself. Its rule says whom it points at.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/diagnosis/analyzers/hypothesis.h"
#include "lib/diagnosis/analyzers/proof.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

std::vector<const Event*> like(const Job& job, const Event& first) {
  std::vector<const Event*> events;
  for (const Event& event : job.events) {
    if (event.is_active_failure() && event.rule->reason == first.rule->reason &&
        event.rule->blame == first.rule->blame) {
      events.push_back(&event);
    }
  }
  return events;
}

// Empty if every process in sight failed alike.
std::vector<Suspect> printers(const Job& job, const RankStates& states, const Event& first) {
  std::set<int> ranks;
  std::set<const Pod*> pods;
  std::set<const Pod*> pods_with_rank;
  for (const Event* event : like(job, first)) {
    if (!event->field(field::kForSeveral).empty() || !event->field(field::kOthersDropped).empty()) return {};
    // A victim exits with an error too, and only its output would tell the two apart.
    const bool is_unread_exit = event->rule->reason == reasons::kUnrecognized && event->pod->digest == nullptr;
    if (is_unread_exit && job.members > 1) return {};
    pods.insert(event->pod);
    if (!event->rank) continue;
    ranks.insert(*event->rank);
    pods_with_rank.insert(event->pod);
  }
  const auto seen = std::count_if(states.ranks.begin(), states.ranks.end(),
                                  [](RankStates::State state) { return state != RankStates::State::unseen; });
  const bool others_in_sight = std::ssize(pods) < job.members || (!ranks.empty() && seen > std::ssize(ranks));
  const bool others_exist = others_in_sight || job.world_size > std::ssize(ranks);
  const bool in_cluster = (first.pod->state != nullptr && !first.pod->state->is_local) ||
                          (first.pod->digest != nullptr && first.pod->digest->is_pod);
  const bool only_one = pods.size() == 1 && ranks.size() <= 1 && (!ranks.empty() || in_cluster);
  if (first.rule->blame == Blame::alone ? !others_in_sight
                                        : !(only_one || (ranks.empty() ? others_in_sight : others_exist))) {
    return {};
  }
  std::vector<Suspect> suspects = suspects_of(job, {ranks.begin(), ranks.end()});
  for (const Pod* pod : pods) {
    if (pods_with_rank.contains(pod)) continue;
    // What befalls a pod befalls all of its ranks.
    if (first.source == Event::Source::pod_status && !first.rule->is(Trait::one_process) && !pod->ranks.empty()) {
      for (const int rank : pod->ranks) suspects.push_back({rank, pod});
    } else if (pod->is_member) {
      const bool sole_rank = pod->ranks.size() == 1 && job.world_size == job.members && job.members > 1;
      suspects.push_back({sole_rank ? std::optional(pod->ranks.front()) : std::nullopt, pod});
    }
  }
  return suspects;
}

// Both ends of a bad link complain of each other, so it takes two other hosts to single out one end.
std::vector<Suspect> common_peer(const Job& job, const Event& first) {
  std::map<std::string, std::set<std::pair<const Pod*, std::string>>> complainers;
  std::vector<const Event*> events = like(job, first);
  std::erase_if(events, [](const Event* event) { return event->field("peer").empty(); });
  for (const Event* event : events) complainers[event->field("peer")].emplace(event->pod, event->seen->host);
  const auto most = std::max_element(complainers.begin(), complainers.end(),
                                     [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });
  if (most == complainers.end() || most->second.size() < 2 || most->first.starts_with("127.") ||
      most->first == "localhost")
    return {};
  const std::string& address = most->first;
  const Pod* pod = job.pod_at(address);
  for (const Event* event : events) {
    const bool is_the_peer = (pod != nullptr && event->pod == pod) || event->seen->host == address;
    if (!is_the_peer && (event->field("peer") != address || !event->field("other_peer").empty())) return {};
  }
  if (pod == nullptr) return {{.host = address}};
  return {{pod->laid_out && pod->ranks.size() == 1 ? std::optional(pod->ranks.front()) : std::nullopt, pod}};
}

std::vector<Suspect> listed_ranks(const Job& job, const Event& first) {
  const auto is_in_subgroup = [](const Event& event) {
    return (event.rank && !event.field("group_rank").empty()) ||
           (!event.field("group").empty() && event.field("group") != "0");
  };
  if (first.rule->blame == Blame::named_in_group && std::any_of(job.events.begin(), job.events.end(), is_in_subgroup))
    return {};
  std::vector<int> ranks;
  for (Cursor cursor(first.field("ranks")); !cursor.rest().empty();) {
    cursor.take_while([](char c) { return !is_digit(c); });
    // A long list is cut, perhaps in the middle of a number.
    if (const auto rank = cursor.number(); rank && cursor.peek() != '.') ranks.push_back(*rank);
  }
  return suspects_of(job, RankSet(std::move(ranks)).ranks());
}

// Of several messages about one failure, the one that names ranks is the one to follow.
const Event& most_telling(const Job& job, const Event& first) {
  const auto names_ranks = [&](const Event& event) {
    return event.is_active_failure() && event.rule->reason == first.rule->reason && !event.field("ranks").empty();
  };
  const auto found = std::find_if(job.events.begin(), job.events.end(), names_ranks);
  return found == job.events.end() ? first : *found;
}

}  // namespace

Hypothesis explain_failure(const Job& job, const RankStates& states, const Event& earliest) {
  const Event& first = most_telling(job, earliest);
  const Rule& rule = *first.rule;
  Hypothesis hypothesis;
  const std::string says = fill(rule.says, first.seen->fields);
  switch (rule.blame) {
    case Blame::none:
      break;
    case Blame::self:
    case Blame::alone:
      hypothesis.culprits = printers(job, states, first);
      break;
    case Blame::peer:
      hypothesis.culprits = common_peer(job, first);
      break;
    case Blame::named:
    case Blame::named_in_group:
      hypothesis.culprits = listed_ranks(job, first);
      break;
  }
  const bool names_others = rule.blame == Blame::named || rule.blame == Blame::named_in_group;
  if (hypothesis.culprits.empty() || rule.blame == Blame::peer) {
    hypothesis.summary = clause(names_others ? "Some ranks" : name_printers(job, first), says);
  } else {
    hypothesis.summary = clause(name_suspects(job, hypothesis.culprits), says);
  }
  if (rule.blame == Blame::peer && !hypothesis.culprits.empty()) {
    hypothesis.summary += "; every such error points at " + lower_first(name_suspects(job, hypothesis.culprits));
  } else if (!hypothesis.culprits.empty()) {
    std::vector<int> waiting = states.waiting.ranks();
    std::set<int> guilty;
    for (const Suspect& suspect : hypothesis.culprits) guilty.insert(suspect.rank.value_or(-1));
    std::erase_if(waiting, [&](int rank) { return guilty.contains(rank); });
    if (!waiting.empty()) hypothesis.summary += "; " + name_ranks(RankSet(std::move(waiting))) + " waited in vain";
  }
  if (rule.role == Role::follow_on && rule.weight < kWaitingWeight)
    hypothesis.summary += "; the evidence does not show why";
  if (rule.is(Trait::last_words) && rule.follows == Fact::none) hypothesis.summary += "; the output ends there";
  hypothesis.summary += ".";
  hypothesis.certainty = certainty_of(job, first);
  return hypothesis;
}

}  // namespace whichrank::diagnosis
