#include "lib/diagnosis/explain/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "lib/base/text.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostCauses = 7;
constexpr std::int64_t kContextLines = 40;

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

// The job's framework, fabric and scheduler, in lower case and as far as they are known.
using Settings = std::vector<std::string>;

Settings settings_of(const Job& job, const Event* first) {
  Settings settings;
  const auto add = [&](std::string name) {
    std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
    if (!name.empty()) settings.push_back(std::move(name));
  };
  for (const char* const name : {field::kFramework, field::kFabric, field::kScheduler}) {
    // A job may hold several frameworks, and the one that failed is the one to advise on.
    const bool is_own = first != nullptr && (!first->field(name).empty() ||
                                             (name == field::kFramework && !first->field(field::kCode).empty()));
    const auto stating = std::find_if(job.events.begin(), job.events.end(), [&](const Event& event) {
      return !event.field(name).empty() && (event.rule->role != Role::warning || event.promoted);
    });
    if (is_own) {
      add(first->field(name));
    } else if (stating != job.events.end()) {
      add(stating->field(name));
    }
  }
  for (const Pod& pod : job.pods) {
    if (pod.digest == nullptr || pod.digest->transport.empty()) continue;
    add(pod.digest->transport);
    break;
  }
  return settings;
}

// The command that runs `filter` on a source, or nothing.
std::string filtered(const std::string& filter, const std::string& source, const PrintCommands& print_commands) {
  const auto print = print_commands.find(source);
  if (print == print_commands.end()) return filter + " " + shell_word(source.starts_with('-') ? "./" + source : source);
  return print->second.empty() ? "" : print->second + " | " + filter;
}

// A next step gets pasted into a shell, so whatever came from a log goes in as one quoted word.
Fields values_for_commands(const Event* first, const Hypothesis& hypothesis, const PrintCommands& print_commands) {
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
  if (pod != nullptr && pod->state != nullptr && !pod->state->node.empty())
    values["node"] = shell_word(printable(pod->state->node));
  if (pod != nullptr && pod->label == "host") values.emplace("node", shell_word(pod->name));
  if (values.contains("node")) values["the_node"] = "node " + values["node"];
  if (pod == nullptr) return values;
  if (pod->state != nullptr && !pod->state->is_local) {
    const std::string& space = pod->state->kube_namespace;
    values["kubectl"] = space.empty() ? "kubectl" : "kubectl -n " + shell_word(printable(space));
    values["pod"] = shell_word(pod->name);
    values["logs"] = fmt::format("{} logs {} --tail 50", values["kubectl"], values["pod"]);
    values["exec"] = fmt::format("{} exec {} -- ", values["kubectl"], values["pod"]);
    values["context"] = values["logs"];
  } else if (pod->digest != nullptr && !pod->digest->source.empty()) {
    if (pod->digest->is_pod && pod->label.empty()) values["kubectl"] = "kubectl";
    values["logs"] = filtered("tail -n 50", pod->digest->source, print_commands);
    values["context"] = values["logs"];
    if (first != nullptr && first->pod == pod && first->seen->line > 0) {
      const std::int64_t from = std::max<std::int64_t>(first->seen->line - kContextLines, 1);
      values["context"] =
          filtered(fmt::format("sed -n {},{}p", from, first->seen->line), first->seen->source, print_commands);
    }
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

std::string next_for(const Settings& settings, const std::string& usual, const NextSteps& next_on) {
  for (const std::string& setting : settings) {
    if (const auto next = next_on.find(setting); next != next_on.end()) return next->second;
  }
  return usual;
}

}  // namespace

void advise(const Job& job, const Event* first, const Hypothesis& hypothesis, const PrintCommands& print_commands,
            Verdict& verdict) {
  const Checks checks(job, hypothesis);
  const Fields values = values_for_commands(first, hypothesis, print_commands);
  const HostClash clash = find_host_clash(job);
  const Settings settings = settings_of(job, first);
  const Rule* rule = first != nullptr && first->rule->reason == verdict.reason ? first->rule : nullptr;
  bool confirmed_by_check = false;
  std::set<std::string> failed_a_check;
  for (const std::string& id : candidate_causes(job, first, hypothesis, verdict)) {
    const CauseEntry& entry = *job.catalogue.cause(id);
    Cause cause{id, CauseStatus::possible, entry.why, fill(next_for(settings, entry.next, entry.next_on), values)};
    const bool clashes = id == "duplicate-hostname" && !clash.host.empty();
    if (clashes)
      cause.why =
          fmt::format("The hostname {} appears {}.", clash.host, clash.proven ? "with two addresses" : "in two pods");
    if (const Finding* found = checks.confirming(id)) {
      cause = {id, CauseStatus::confirmed, printable(found->summary),
               found->next.empty() ? cause.next : printable(found->next)};
      confirmed_by_check = true;
      if (found->status == Status::fail) failed_a_check.insert(id);
    } else if (id == hypothesis.confirms || (rule != nullptr && id == rule->confirms) || (clashes && clash.proven)) {
      cause.status = CauseStatus::confirmed;
    } else if (const Finding* clearing = checks.ruling_out(id)) {
      cause.status = CauseStatus::ruled_out;
      cause.why = printable(clearing->summary);
    } else if ((hypothesis.only_these_causes && !lists(hypothesis.causes, id)) ||
               std::any_of(settings.begin(), settings.end(),
                           [&](const std::string& s) { return lists(entry.unfit_on, s); })) {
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
    if (verdict.certainty == Certainty::unknown) verdict.certainty = Certainty::likely;
    if (failed_a_check.contains(leading->id)) verdict.certainty = Certainty::proven_by(Proof::failed_check);
  }
  const ReasonEntry& reason = *job.catalogue.reason(verdict.reason);
  const std::string& when_undecided = next_for(settings, reason.next, reason.next_on);
  if (rule != nullptr && !rule->next.empty() && !confirmed_by_check) {
    verdict.next = fill(rule->next, values);
  } else if (!confirmed && !when_undecided.empty() && hypothesis.culprits.empty() && hypothesis.causes.empty()) {
    verdict.next = fill(when_undecided, values);
  } else if (leading != nullptr) {
    verdict.next = leading->next;
  } else {
    verdict.next = fill(job.catalogue.reason(reasons::kUnrecognized)->next, values);
  }
  if (rule != nullptr && !confirmed_by_check && !first->field(field::kRemedy).empty())
    verdict.next =
        fmt::format("The program advises {}. Otherwise: {}", shell_word(first->field(field::kRemedy)), verdict.next);
}

}  // namespace whichrank::diagnosis
