#include "lib/diagnosis/timeline/job.h"

#include <algorithm>
#include <csignal>

#include "lib/base/text.h"
#include "lib/evidence/digester.h"
#include "lib/evidence/mask.h"

namespace whichrank::diagnosis {
namespace {

// A runtime's complaint has its cause at the end.
constexpr std::size_t kLongestPodMessage = 480;

// The rule, in lib/rules/builtin/launchers.yaml, that stands for a pod's outcome.
std::string_view rule_for_outcome(const Pod& pod) {
  const PodState& state = *pod.state;
  switch (state.outcome) {
    case PodOutcome::oom_killed:
      return "pod-oom-killed";
    case PodOutcome::evicted:
      return "pod-evicted";
    case PodOutcome::preempted:
      return "pod-preempted";
    case PodOutcome::deleted:
      return "pod-deleted";
    case PodOutcome::node_lost:
      return "pod-node-lost";
    case PodOutcome::unschedulable:
      return "pod-unschedulable";
    case PodOutcome::failed:
      break;
    default:
      return "";
  }
  if (state.never_ran) {
    // The GPU's hook fails for a broken driver as well as for an image that needs a newer one.
    const auto says = [&](std::string_view words) { return state.message.find(words) != std::string::npos; };
    return says(" hook") || says("CDI device") ? "pod-hook-failed" : "pod-never-ran";
  }
  if (!state.exit_code && !state.message.empty()) {
    if (state.message.starts_with("UnexpectedAdmissionError")) return "pod-device-refused";
    return state.message.find("Pod was rejected") != std::string::npos ? "pod-rejected" : "pod-ended-by-kubelet";
  }
  switch (state.exit_code.value_or(1) - kSignalExitBase) {
    case SIGILL:
    case SIGBUS:
    case SIGFPE:
    case SIGSEGV:
      return "pod-crashed";
    case SIGKILL:
      return "pod-killed";
    case SIGTERM:
      return "pod-terminated";
    default:
      return pod.is_unread() ? "pod-failed-unread" : "pod-failed";
  }
}

Observation observe_outcome(const Pod& pod) {
  const PodState& state = *pod.state;
  Observation seen{.rule = std::string(rule_for_outcome(pod)),
                   .source = "pod/" + printable(state.pod),
                   .text = quote(state.message, kLongestPodMessage),
                   .time = state.ended_at};
  if (state.exit_code) seen.fields[field::kExitCode] = std::to_string(*state.exit_code);
  if (!seen.text.empty()) seen.fields[field::kDetail] = seen.text;
  return seen;
}

std::vector<Observation> observe_kernel(const Catalogue& catalogue, const PodState& state) {
  Digester digester(catalogue, state.pod);
  const std::size_t stream = digester.open("kernel log of " + (state.node.empty() ? state.pod : state.node));
  for (const std::string& line : state.kernel_log) digester.feed(stream, line + "\n");
  digester.close(stream);
  return digester.digest().observations;
}

}  // namespace

const std::string& Event::field(const std::string& name) const {
  static const std::string none;
  const auto found = seen->fields.find(name);
  return found == seen->fields.end() ? none : found->second;
}

std::optional<std::int64_t> Event::number(const std::string& name) const { return parse_int(field(name)); }

Job::Job(const Catalogue& rules, std::span<const Digest* const> digests, std::span<const PodState> states,
         std::optional<Breakdown> of_watched_job)
    : catalogue(rules), earlier_runs(digests), breakdown(of_watched_job) {
  gather_pods(digests, states);
  gather_ranks();
  for (Pod& pod : pods) {
    read_context(pod);
    add_events(pod);
  }
  number_workers();
}

void Job::read_context(Pod& pod) {
  if (pod.digest == nullptr) return;
  last_progress_at = std::max(last_progress_at, pod.digest->last_progress_at);
  const bool runs =
      pod.state != nullptr && (pod.state->outcome == PodOutcome::running || pod.state->outcome == PodOutcome::starting);
  for (const Observation& seen : pod.digest->observations) {
    const Rule* rule = seen.weight == 0 && !earlier_runs.leaves_out(seen) ? catalogue.rule(seen.rule) : nullptr;
    if (rule != nullptr && rule->fact == Fact::success) pod.finished = true;
    if (rule == nullptr || rule->fact != Fact::end) continue;
    pod.is_whole_file = !runs;
    if (const auto label = seen.fields.find(field::kLabel); label != seen.fields.end()) pod.label = label->second;
  }
}

// An inference engine numbers its own workers. Those are ranks, unless another pod has the same numbers.
void Job::number_workers() {
  std::unordered_map<int, const Pod*> owners;
  std::vector<std::pair<Event*, int>> workers;
  for (Event& event : events) {
    const std::int64_t number = event.number(field::kWorker).value_or(-1);
    if (number < 0 || number > kMaxRank) continue;
    const int worker = static_cast<int>(number);
    const Pod* holder = pod_of(worker);
    const bool clashes = owners.try_emplace(worker, event.pod).first->second != event.pod ||
                         (holder != nullptr && holder != event.pod) || (event.rank && event.rank != worker);
    if (clashes) return;
    workers.emplace_back(&event, worker);
  }
  for (const auto& [event, worker] : workers) {
    event->rank = worker;
    pod_by_rank_.emplace(worker, event->pod);
    world_size = std::max(world_size, worker + 1);
  }
}

void Job::gather_pods(std::span<const Digest* const> digests, std::span<const PodState> states) {
  std::unordered_map<std::string_view, std::pair<const PodState*, bool>> by_name;
  for (const PodState& state : states) by_name[state.pod] = {&state, false};
  for (const Digest* digest : digests) {
    Pod& pod = pods.emplace_back(Pod{.name = digest->pod, .digest = digest});
    if (const auto found = by_name.find(digest->pod); found != by_name.end()) {
      pod.state = found->second.first;
      found->second.second = true;
    }
  }
  for (const auto& [name, state] : by_name) {
    if (!state.second) pods.push_back({.name = printable(name), .state = state.first});
  }
  const auto key = [](const Pod& pod) {
    const Digest* digest = pod.digest;
    return std::tuple(pod.name.size(), std::string_view(pod.name), digest != nullptr ? digest->index : std::nullopt,
                      digest != nullptr ? std::string_view(digest->source) : "");
  };
  std::stable_sort(pods.begin(), pods.end(), [&](const Pod& a, const Pod& b) { return key(a) < key(b); });
}

void Job::gather_ranks() {
  constexpr int kMostUnresponsive = 256;
  int room = 2 * kMaxRank;  // forged digests could each claim a million ranks
  for (Pod& pod : pods) {
    if (pod.digest == nullptr) continue;
    const Digest& digest = *pod.digest;
    if (const int claimed = digest.ranks.size() + digest.waiting.size(); claimed <= room) {
      room -= claimed;
      pod.ranks = digest.ranks.ranks();
    }
    for (const FlightRecord& trace : digest.traces) {
      const FlightRecord*& kept = traces[trace.rank];
      if (kept == nullptr || kept->newest < trace.newest) kept = &trace;
      // Only a sidecar's dumps are sure to be its own pod's.
      if (pod.state != nullptr || digest.is_pod) pod.ranks.push_back(trace.rank);
    }
    sampled |= digest.traces_confirmed;
    if (digest.unresponsive.size() <= kMostUnresponsive) {
      for (const int rank : digest.unresponsive.ranks()) {
        unresponsive.insert(rank);
        pod.ranks.push_back(rank);
      }
    }
    std::sort(pod.ranks.begin(), pod.ranks.end());
    pod.ranks.erase(std::unique(pod.ranks.begin(), pod.ranks.end()), pod.ranks.end());
    for (const auto& [name, group] : digest.groups) {
      if (!group.members.empty()) groups.emplace(name, &group);
    }
    world_size = std::max(world_size, digest.world_size.value_or(0));
  }
  lay_out(pods, world_size);
  for (const Pod& pod : pods) {
    members += pod.is_member ? 1 : 0;
    for (const int rank : pod.ranks) pod_by_rank_.emplace(rank, &pod);
    if (!pod.ranks.empty()) world_size = std::max(world_size, pod.ranks.back() + 1);
  }
  if (!traces.empty()) world_size = std::max(world_size, traces.rbegin()->first + 1);
}

void Job::add_events(const Pod& pod) {
  if (pod.digest != nullptr) {
    for (const Observation& seen : pod.digest->observations) {
      if (!earlier_runs.leaves_out(seen)) add_event(pod, seen, Event::Source::log);
    }
  }
  if (pod.state == nullptr) return;
  if (!pod.state->kernel_log.empty()) {
    for (Observation& seen : observe_kernel(catalogue, *pod.state)) {
      seen.pid.reset();  // the host's, not the pod's
      add_event(pod, own_observations_.emplace_back(std::move(seen)), Event::Source::kernel);
    }
  }
  if (!rule_for_outcome(pod).empty())
    add_event(pod, own_observations_.emplace_back(observe_outcome(pod)), Event::Source::pod_status);
}

void Job::add_event(const Pod& pod, const Observation& seen, Event::Source source) {
  const Rule* rule = catalogue.rule(seen.rule);
  if (rule == nullptr) rule = stand_in_for(seen);
  if (rule == nullptr) return;
  std::optional<int> rank = seen.rank;
  if (!rank && pod.laid_out) {
    const auto local = pod.ranks.size() == 1 ? 0 : seen.local_rank.value_or(-1);
    if (local >= 0 && local < std::ssize(pod.ranks)) rank = pod.ranks[local];
  }
  if (rank) world_size = std::max(world_size, *rank + 1);
  const int steps_after = breakdown && breakdown->ended_its_run(seen) ? 0 : seen.steps_after;
  events.push_back({.seen = &seen,
                    .rule = rule,
                    .pod = &pod,
                    .rank = rank,
                    .weight = rule->weight,
                    .source = source,
                    .steps_after = steps_after});
}

// A sidecar may have rules that we lack: the user's, or those of a newer release.
const Rule* Job::stand_in_for(const Observation& seen) {
  if (seen.weight <= 0) return nullptr;
  const ReasonEntry* reason = catalogue.reason(seen.reason);
  if (reason == nullptr) reason = catalogue.reason(reasons::kUnrecognized);
  const int weight = std::min(seen.weight, kMostWeight);
  const auto [rule, is_new] = unknown_rules_.try_emplace({reason->id, weight});
  if (is_new) {
    rule->second = {.reason = reason->id,
                    .weight = weight,
                    .blame = weight >= kOwnFaultWeight ? reason->blame : Blame::none,
                    .waited = weight == kWaitingWeight,
                    .owner = reason->owner,
                    .says = reason->says,
                    .causes = reason->causes};
  }
  return &rule->second;
}

const Pod* Job::pod_of(int rank) const {
  const auto found = pod_by_rank_.find(rank);
  return found == pod_by_rank_.end() ? nullptr : found->second;
}

const Pod* Job::pod_at(std::string_view address) const {
  if (address.starts_with("::ffff:")) address.remove_prefix(7);
  const bool is_name = !address.empty() && std::isalpha(static_cast<unsigned char>(address[0])) != 0;
  const std::string_view host = is_name ? address.substr(0, address.find('.')) : address;
  const auto lists = [](const std::vector<std::string>& names, std::string_view name) {
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  const Pod* found = nullptr;
  for (const Pod& pod : pods) {
    const bool by_state = pod.state != nullptr && !address.empty() && pod.state->address == address;
    const bool by_log = pod.digest != nullptr && pod.digest->hosts.size() < 2 &&
                        (lists(pod.digest->addresses, address) || lists(pod.digest->hosts, host));
    if (!by_state && !by_log && !(pod.is_member && pod.name == host)) continue;
    if (found != nullptr) return nullptr;
    found = &pod;
  }
  return found;
}

}  // namespace whichrank::diagnosis
