#include "lib/diagnosis/explain/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/base/text.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostCauses = 7;

bool lists(const std::vector<std::string>& ids, const std::string& id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

template <typename Test>
const Finding* find_finding(const Pod& pod, Test test) {
  // The cluster's are newer than a report in the log.
  for (const auto* findings :
       {pod.state ? &pod.state->findings : nullptr, pod.digest ? &pod.digest->findings : nullptr}) {
    if (findings == nullptr) continue;
    if (const auto found = std::find_if(findings->rbegin(), findings->rend(), test); found != findings->rend())
      return &*found;
  }
  return nullptr;
}

// Whose checks bear on the failure.
class Checks {
 public:
  Checks(const Job& job, const Hypothesis& hypothesis) {
    for (const Suspect& suspect : hypothesis.culprits) {
      if (suspect.pod != nullptr) pods_.insert(suspect.pod);
    }
    const bool all = pods_.empty();
    for (const Pod& pod : job.pods) {
      if (pod.is_member && all) pods_.insert(&pod);
      if (!pod.is_member && pod.digest != nullptr && !pod.digest->findings.empty()) loose_reports_.push_back(&pod);
    }
    members_ = job.members;
  }

  const Finding* confirming(const std::string& id) const {
    const auto confirms = [&](const Finding& finding) { return lists(finding.confirms, id); };
    for (const Pod* pod : pods_) {
      if (const Finding* found = find_finding(*pod, confirms)) return found;
    }
    for (const Pod* pod : loose_reports_) {
      if (const Finding* found = find_finding(*pod, confirms)) return found;
    }
    return nullptr;
  }

  // Reports in files of their own do not say whose they are, so there must be one for every pod.
  const Finding* ruling_out(const std::string& id) const {
    const auto all_rule_out = [&](const auto& pods) {
      const Finding* found = nullptr;
      for (const Pod* pod : pods) {
        found = find_finding(*pod, [&](const Finding& finding) { return lists(finding.rules_out, id); });
        if (found == nullptr) break;
      }
      return found;
    };
    if (const Finding* found = all_rule_out(pods_)) return found;
    return std::ssize(loose_reports_) >= members_ ? all_rule_out(loose_reports_) : nullptr;
  }

 private:
  std::set<const Pod*> pods_;
  std::vector<const Pod*> loose_reports_;
  int members_ = 0;
};

// A next step gets pasted into a shell, so whatever came from a log goes in as one quoted word.
Fields values_for_commands(const Event* first, const Hypothesis& hypothesis) {
  Fields values;
  const Suspect suspect =
      hypothesis.culprits.empty() ? Suspect{.pod = first ? first->pod : nullptr} : hypothesis.culprits.front();
  if (first != nullptr) {
    for (const auto& [name, value] : first->seen->fields) {
      if (!value.empty() && !value.starts_with('-')) values[name] = shell_word(value);
    }
    if (first->pod == suspect.pod && !first->seen->host.empty()) values["node"] = shell_word(first->seen->host);
  }
  values["exec"] = "";
  values["logs"] = "";
  const Pod* pod = suspect.pod;
  if (pod == nullptr) return values;
  if (pod->state != nullptr) {
    const std::string& space = pod->state->kube_namespace;
    values["kubectl"] = space.empty() ? "kubectl" : "kubectl -n " + shell_word(printable(space));
    values["pod"] = shell_word(pod->name);
    values["logs"] = fmt::format("{} logs {} --tail 50", values["kubectl"], values["pod"]);
    values["exec"] = fmt::format("{} exec {} -- ", values["kubectl"], values["pod"]);
    if (!pod->state->node.empty()) values["node"] = shell_word(printable(pod->state->node));
  } else if (pod->digest != nullptr && !pod->digest->source.empty()) {
    values["logs"] = "tail -n 50 " + shell_word(pod->digest->source.starts_with('-') ? "./" + pod->digest->source
                                                                                     : pod->digest->source);
  }
  return values;
}

struct HostClash {
  std::string host;
  bool proven = false;
};

HostClash find_host_clash(const Job& job) {
  for (const Pod& pod : job.pods) {
    if (pod.digest != nullptr && !pod.digest->repeated_host.empty()) return {pod.digest->repeated_host, true};
  }
  std::unordered_map<std::string_view, const Pod*> pods;
  for (const Event& event : job.events) {
    if (!event.is_active_failure() || event.seen->host.empty() || event.source == Event::Source::kernel) continue;
    // The tasks of one launcher share its name, and share hosts by design.
    if (pods.try_emplace(event.seen->host, event.pod).first->second->name != event.pod->name) return {event.seen->host};
  }
  return {};
}

std::vector<std::string> candidate_causes(const Job& job, const Event* first, const Hypothesis& hypothesis,
                                          const Verdict& verdict) {
  std::vector<std::string> ids;
  const auto add = [&](const std::vector<std::string>& more) {
    for (const std::string& id : more) {
      if (!id.empty() && !lists(ids, id)) ids.push_back(id);
    }
  };
  add({hypothesis.confirms});
  add(hypothesis.causes);
  if (first != nullptr && first->rule->reason == verdict.reason) {
    add(first->rule->causes);
  } else {
    add(job.catalogue.reason(verdict.reason)->causes);
  }
  std::set<const Rule*> others;
  for (const Event& event : job.events) {
    const bool alike =
        event.is_active_failure() && event.rule->reason == verdict.reason && event.rule->role == Role::cause;
    if (alike || event.rule->role == Role::warning) others.insert(event.rule);
  }
  // A warning that nothing came of at the time moves its cause up.
  for (const Rule* rule : others) {
    if (rule->role != Role::warning || rule->reason.empty()) add(rule->causes);
    const auto hinted = rule->role == Role::warning && !rule->causes.empty()
                            ? std::find(ids.begin(), ids.end(), rule->causes[0])
                            : ids.end();
    if (hinted != ids.end() && hinted > ids.begin()) std::rotate(ids.begin() + 1, hinted, hinted + 1);
  }
  if (verdict.last_step > 0) {
    std::stable_partition(ids.begin(), ids.end(),
                          [&](const std::string& id) { return !job.catalogue.cause(id)->at_start; });
  }
  return ids;
}

bool runs_on_efa(const Job& job, const Event* first) {
  const auto chose_efa = [](const Pod& pod) { return pod.digest != nullptr && pod.digest->transport == "EFA"; };
  return (first != nullptr && first->field("fabric") == "EFA") ||
         std::any_of(job.pods.begin(), job.pods.end(), chose_efa);
}

}  // namespace

void advise(const Job& job, const Event* first, const Hypothesis& hypothesis, Verdict& verdict) {
  const Checks checks(job, hypothesis);
  const Fields values = values_for_commands(first, hypothesis);
  const HostClash clash = find_host_clash(job);
  const bool on_efa = runs_on_efa(job, first);
  const Rule* rule = first != nullptr && first->rule->reason == verdict.reason ? first->rule : nullptr;
  bool confirmed_by_check = false;
  for (const std::string& id : candidate_causes(job, first, hypothesis, verdict)) {
    const CauseEntry& entry = *job.catalogue.cause(id);
    Cause cause{id, CauseStatus::possible, entry.why,
                fill(on_efa && !entry.next_on_efa.empty() ? entry.next_on_efa : entry.next, values)};
    const bool clashes = id == "duplicate-hostname" && !clash.host.empty();
    if (clashes)
      cause.why =
          fmt::format("The hostname {} appears {}.", clash.host, clash.proven ? "with two addresses" : "in two pods");
    if (const Finding* found = checks.confirming(id)) {
      cause = {id, CauseStatus::confirmed, printable(found->summary),
               found->next.empty() ? cause.next : printable(found->next)};
      confirmed_by_check = true;
    } else if (id == hypothesis.confirms || (rule != nullptr && id == rule->confirms) || (clashes && clash.proven)) {
      cause.status = CauseStatus::confirmed;
    } else if (const Finding* clearing = checks.ruling_out(id)) {
      cause.status = CauseStatus::ruled_out;
      cause.why = printable(clearing->summary);
    } else if (hypothesis.only_these_causes && !lists(hypothesis.causes, id)) {
      continue;
    }
    verdict.causes.insert(clashes ? verdict.causes.begin() : verdict.causes.end(), std::move(cause));
  }
  const auto relevance = [](const Cause& cause) {
    return cause.status == CauseStatus::confirmed ? 0 : cause.status == CauseStatus::possible ? 1 : 2;
  };
  std::stable_sort(verdict.causes.begin(), verdict.causes.end(),
                   [&](const Cause& a, const Cause& b) { return relevance(a) < relevance(b); });
  std::size_t open = 0;
  std::erase_if(verdict.causes, [&](const Cause& cause) { return relevance(cause) < 2 && ++open > kMostCauses; });

  const Cause* leading = open > 0 ? &verdict.causes.front() : nullptr;
  const bool confirmed = leading != nullptr && leading->status == CauseStatus::confirmed;
  if (confirmed && (confirmed_by_check || clash.proven)) {
    verdict.owner = job.catalogue.cause(leading->id)->owner;
    verdict.certainty = Certainty::proven;
  }
  const std::string& when_undecided = job.catalogue.reason(verdict.reason)->next;
  if (rule != nullptr && !rule->next.empty() && !confirmed_by_check) {
    verdict.next = fill(rule->next, values);
  } else if (!confirmed && !when_undecided.empty() && hypothesis.culprits.empty() && hypothesis.causes.empty()) {
    verdict.next = fill(when_undecided, values);
  } else if (leading != nullptr) {
    verdict.next = leading->next;
  } else {
    verdict.next = fill("Run again with NCCL_DEBUG=WARN, and read what comes before the failure<<: {logs}>>", values);
  }
}

}  // namespace whichrank::diagnosis
