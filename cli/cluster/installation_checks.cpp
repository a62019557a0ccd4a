#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "cli/cluster/canary.h"
#include "cli/cluster/fleet_checks.h"
#include "cli/cluster/installation.h"
#include "cli/cluster/locked_out.h"
#include "cli/cluster/node_status.h"
#include "cli/cluster/objects.h"
#include "cli/commands/commands.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/jobs/partial_injection.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr int kOldestKubernetesMinor = 30;
constexpr const char* kInstall =
    "helm upgrade --install whichrank CHART --namespace whichrank --create-namespace, as docs/install.md describes";

Finding finding(Status status, std::string summary, std::string next = "") {
  return {.status = status, .summary = std::move(summary), .next = std::move(next)};
}

std::string namespace_of(const Json& object) { return json_string(object, {"metadata", "namespace"}); }

std::string note_of(const Json& pod) {
  return join(split(json_string(pod, {"metadata", "annotations", names::kNoteAnnotation}), '\n'), " ");
}

class Checks {
 public:
  Checks(const Installation& seen, std::string kubectl, WallTime now)
      : seen_(seen), kubectl_(std::move(kubectl)), now_(now) {}

  Finding kubernetes() const {
    const std::string version = json_string(seen_.version, {"serverVersion", "gitVersion"});
    const std::vector<std::string> parts = split(version, '.');
    const auto minor = parts.size() > 1 ? parse_int(parts[1]) : std::nullopt;
    if (!minor) return finding(Status::unknown, "The API server gave no version.", kubectl_ + " version");
    if (parts[0] != "v1" || *minor >= kOldestKubernetesMinor)
      return finding(Status::pass, "Kubernetes is " + version + ".");
    return finding(Status::fail, "Kubernetes " + version + " is too old for the injected sidecar.",
                   fmt::format("Upgrade the cluster to 1.{} or later.", kOldestKubernetesMinor));
  }

  Finding crd() const {
    if (seen_.diagnoses) return finding(Status::pass, "Diagnoses can be read.");
    if (is_absent(seen_.diagnoses.error()))
      return finding(Status::fail, "The cluster has no Diagnosis type.", kInstall);
    return unseen(seen_.diagnoses);
  }

  Finding operator_pods() const {
    if (!seen_.pods) return unseen(seen_.pods);
    const std::vector<const Json*> pods = pods_of("operator");
    if (pods.empty()) return finding(Status::fail, "The operator has no pod.", workloads());
    const auto ready = std::ranges::count_if(pods, [](const Json* pod) { return is_ready(*pod); });
    const std::string summary = fmt::format("{} of the operator's {} ready.", ready,
                                            counted(pods.size(), "pod") + (ready == 1 ? " is" : " are"));
    // After an upgrade to a bad value or tag, the earlier replicas go on serving, but the upgrade has not happened.
    for (const Json* pod : pods) {
      const std::string trouble = container_trouble(*pod);
      if (trouble.empty()) continue;
      return finding(Status::fail, fmt::format("{} In pod {}, {}", summary, name_of(*pod), trouble), describe(*pod));
    }
    const auto ailing = std::ranges::find_if(pods, [](const Json* pod) { return !is_ready(*pod); });
    if (ailing == pods.end()) return finding(Status::pass, summary);
    return finding(ready == 0 ? Status::fail : Status::warn, summary, describe(**ailing));
  }

  Finding leader() const {
    if (!seen_.leases || !seen_.pods) return unseen(seen_.leases ? seen_.pods : seen_.leases);
    if (seen_.leases->empty()) return finding(Status::fail, "The operator's Lease is missing.", kInstall);
    const Json& lease = json_at(seen_.leases->front(), {"spec"});
    const std::string holder = json_string(lease, {"holderIdentity"});
    const Seconds age = now_ - parse_time(json_string(lease, {"renewTime"})).value_or(WallTime());
    for (const Json* pod : pods_of("operator")) {
      const std::string address = json_string(*pod, {"status", "podIP"});
      const bool holds =
          holder.starts_with("https://" + address + ":") || holder.starts_with("https://[" + address + "]");
      if (!holds) continue;
      if (age < kStaleLeaseAge) return finding(Status::pass, "Pod " + name_of(*pod) + " leads.");
      return finding(Status::fail,
                     fmt::format("By this machine's clock, pod {} last renewed its Lease {:.0f} s ago.", name_of(*pod),
                                 age.count()),
                     operator_logs());
    }
    return finding(Status::fail, "No replica leads, so no verdict is written.", operator_logs());
  }

  Finding webhook() const {
    if (!seen_.webhooks) return unseen(seen_.webhooks);
    if (seen_.webhooks->empty()) return finding(Status::fail, "No webhook is registered.", kInstall);
    for (const Json& configuration : *seen_.webhooks) {
      for (const Json& hook : json_array(configuration, {"webhooks"})) {
        if (!json_string(hook, {"clientConfig", "caBundle"}).empty()) continue;
        return finding(
            Status::fail,
            fmt::format("Webhook {} has no CA, so the API server cannot call it.", json_string(hook, {"name"})),
            operator_logs());
      }
    }
    return finding(Status::pass, "The webhook is registered, with a CA.");
  }

  // The webhook fails open, so only a trial shows that its certificate and the route to it are good.
  Finding injection() const {
    if (!seen_.probe) {
      return finding(Status::unknown, "A trial pod was refused. " + seen_.probe.error().message,
                     "Run this again with -n and a namespace in which you may create a GPU pod.");
    }
    const Json& containers = json_array(*seen_.probe, {"spec", "initContainers"});
    const auto is_ours = [](const Json& container) {
      const std::string name = json_string(container, {"name"});
      return name == names::kPreflightContainer || name == names::kSidecarContainer;
    };
    const std::string pod = "A trial pod in namespace " + namespace_of(*seen_.probe);
    const bool is_partial = !json_at(*seen_.probe, {"metadata", "labels", names::kLeftOutLabel}).is_null();
    const std::string note = is_partial ? " " + note_of(*seen_.probe) : "";
    if (std::ranges::any_of(containers, is_ours)) return finding(Status::pass, pod + " was injected." + note);
    if (note.find(jobs::kRefusedIfInjected) != std::string::npos) {
      return finding(Status::fail, pod + " was not injected." + note, "Have the policy allow the injected containers.");
    }
    if (is_partial) {
      return finding(
          Status::fail, pod + " was not injected." + note,
          "Add the Secret to the namespace's service accounts, or set image.tenantsCanPull if pods need none.");
    }
    if (seen_.webhooks && seen_.webhooks->empty()) return finding(Status::fail, pod + " was not injected.", kInstall);
    return finding(Status::fail,
                   pod +
                       " was not injected: the API server does not reach the operator's port 9443, or does not trust "
                       "its certificate.",
                   operator_logs());
  }

  Finding admission() const { return judge_admission(seen_.trials); }

  Finding canary() const { return judge_canary(seen_.canary, operator_logs()); }

  Finding agents() const {
    if (!seen_.nodes || !seen_.pods) return unseen(seen_.nodes ? seen_.pods : seen_.nodes);
    const std::vector<const Json*> pods = pods_of("agent");
    const std::set<std::string> served = nodes_with_ready_agent(*seen_.pods);
    std::size_t wanted = 0;
    std::vector<std::string> bare;
    for (const Json& node : *seen_.nodes) {
      if (gpus_on(node) == 0 || !is_ready(node)) continue;
      ++wanted;
      if (!served.contains(name_of(node))) bare.push_back(name_of(node));
    }
    if (!bare.empty()) {
      const auto ailing = std::ranges::find(pods, bare.front(),
                                            [](const Json* pod) { return json_string(*pod, {"spec", "nodeName"}); });
      return finding(
          Status::fail,
          fmt::format("No agent is ready on {} of {}: {}.", bare.size(), counted(wanted, "GPU node"), some_of(bare)),
          ailing != pods.end() ? describe(**ailing) : workloads());
    }
    if (served.empty()) return finding(Status::fail, "No agent is ready.", workloads());
    const Watchers watchers = watchers_of(seen_.leases, seen_.pods, now_);
    if (std::optional<Finding> unheard = judge_agents_heard(*seen_.nodes, watchers, operator_logs()))
      return *std::move(unheard);
    if (wanted > 0)
      return finding(Status::pass, fmt::format("An agent is ready and heard on every ready GPU node ({}).", wanted));
    return finding(
        Status::warn,
        fmt::format("No ready node advertises a GPU; agents are ready on {}.", counted(served.size(), "node")),
        "Unless GPUs come through DRA, look at the device plugin: " + kubectl_ + " get daemonsets -A");
  }

  Finding blocked() const {
    if (!seen_.nodes || !seen_.injected) return unseen(seen_.nodes ? seen_.injected : seen_.nodes);
    return judge_blocked(*seen_.nodes, *seen_.injected, kubectl_, now_);
  }

  Finding demoted() const { return seen_.nodes ? judge_demoted(*seen_.nodes, kubectl_) : unseen(seen_.nodes); }

  Finding tolerations() const {
    if (!seen_.pods) return unseen(seen_.pods);
    const std::vector<const Json*> operators = pods_of("operator");
    if (operators.empty())
      return finding(Status::unknown, "No pod of the operator shows whether it taints nodes.", workloads());
    if (std::ranges::none_of(operators, [](const Json* pod) { return taints_nodes(*pod); })) {
      return finding(Status::pass, "No node is ever tainted, so no DaemonSet is kept off one.");
    }
    if (!seen_.nodes || !seen_.daemon_sets) return unseen(seen_.nodes ? seen_.daemon_sets : seen_.nodes);
    const std::vector<std::string> names = daemon_sets_locked_out(*seen_.daemon_sets, *seen_.nodes);
    if (names.empty()) return finding(Status::pass, "Every DaemonSet of the GPU nodes can start on a faulty one.");
    return finding(Status::warn,
                   fmt::format("{} could start no pod on a tainted GPU node: {}.", counted(names.size(), "DaemonSet"),
                               join(names, ", ")),
                   fmt::format("Give those that a node needs to recover, such as its driver and device plugin, the "
                               "toleration {{key: {}, operator: Exists}}",
                               names::kFaultTaint));
  }

  Finding namespaces() const {
    if (!seen_.opted_in) return unseen(seen_.opted_in);
    std::vector<std::string> names(seen_.opted_in->size());
    std::ranges::transform(*seen_.opted_in, names.begin(), name_of);
    if (!names.empty()) return finding(Status::pass, "Opted in: " + some_of(names) + ".");
    return finding(Status::warn, "No namespace has opted in, so only pods with the label are injected.",
                   fmt::format("{} label namespace NAME {}=enabled", kubectl_, names::kInjectLabel));
  }

  Finding unreported() const {
    if (!seen_.unreported) return unseen(seen_.unreported);
    std::vector<std::string> names;
    const Json* example = nullptr;
    for (const Json& pod : *seen_.unreported) {
      if (json_string(pod, {"status", "phase"}) != "Running") continue;
      names.push_back(namespace_of(pod) + "/" + name_of(pod));
      if (example == nullptr) example = &pod;
    }
    if (example == nullptr) {
      return finding(Status::pass, fmt::format("No running pod{} is marked as unheard.",
                                               seen_.unreported_everywhere ? "" : " of this namespace"));
    }
    return finding(
        Status::warn,
        fmt::format("The operator does not see the output of {}, as when a network policy is in the way: {}.",
                    counted(names.size(), "pod"), some_of(names)),
        sidecar_of(*example).is_null() ? "The first has no sidecar, so see the log of the agent on node " +
                                             printable(json_string(*example, {"spec", "nodeName"})) + "."
                                       : fmt::format("{} logs {} -c {}", in(namespace_of(*example)),
                                                     shell_word(name_of(*example)), names::kSidecarContainer));
  }

  Finding left_out() const {
    if (!seen_.left_out) return unseen(seen_.left_out);
    std::vector<std::string> names;
    std::string note;
    for (const Json& pod : *seen_.left_out) {
      const std::string phase = json_string(pod, {"status", "phase"});
      if (phase == "Succeeded" || phase == "Failed") continue;
      // The node's agent does the sidecar's work, and `unreported` says if it does not.
      if (json_string(pod, {"metadata", "labels", names::kLeftOutLabel}) == "sidecar") continue;
      if (names.empty()) note = shorten(note_of(pod), 400);
      names.push_back(namespace_of(pod) + "/" + name_of(pod));
    }
    if (names.empty()) {
      return finding(Status::pass,
                     fmt::format("Nothing that the agent cannot make up for was left out of a live pod{}.",
                                 seen_.unreported_everywhere ? "" : " of this namespace"));
    }
    return finding(
        Status::warn,
        fmt::format("Something was left out of {}: {}. The first says: {}", counted(names.size(), "pod"),
                    some_of(names), note),
        "Each pod's annotation whichrank.dev/note names the policy or the limit. Exempt our containers from it.");
  }

  Finding unwatched() const {
    if (!seen_.unwatched) return unseen(seen_.unwatched);
    std::vector<std::string> names;
    std::string why;
    for (const Json& pod : *seen_.unwatched) {
      if (json_string(pod, {"status", "phase"}) != "Running") continue;
      if (names.empty())
        why = join(split(json_string(pod, {"metadata", "annotations", names::kUnwatchedLabel}), '\n'), " ");
      names.push_back(namespace_of(pod) + "/" + name_of(pod));
    }
    if (names.empty()) {
      return finding(Status::pass, fmt::format("No running pod{} reports that its ranks cannot be watched.",
                                               seen_.unreported_everywhere ? "" : " of this namespace"));
    }
    return finding(Status::warn,
                   fmt::format("The ranks of {} are not fully watched: {}. The first says: {}",
                               counted(names.size(), "pod"), some_of(names), shorten(why, 400)),
                   fmt::format("Each pod's annotation {} says why. A hang there may be named late, or not at all.",
                               names::kUnwatchedLabel));
  }

  Finding versions() const {
    if (!seen_.pods) return unseen(seen_.pods);
    std::set<std::string> releases;
    std::set<std::string> images;
    for (const char* component : {"operator", "agent"}) {
      for (const Json* pod : pods_of(component)) {
        releases.insert(json_string(*pod, {"metadata", "labels", "app.kubernetes.io/version"}));
        for (const Json& container : json_array(*pod, {"spec", "containers"})) {
          if (json_string(container, {"name"}) == component) images.insert(json_string(container, {"image"}));
        }
      }
    }
    if (releases.empty()) return finding(Status::skip, "Nothing is installed to compare.");
    if (releases.size() > 1 || images.size() > 1) {
      return finding(Status::warn,
                     "The parts differ, as during an upgrade: " + some_of({images.begin(), images.end()}) + ".",
                     workloads());
    }
    if (*releases.begin() == WHICHRANK_VERSION)
      return finding(Status::pass, "The chart and this program are both " WHICHRANK_VERSION ".");
    return finding(Status::warn,
                   fmt::format("The chart is {}, and this program {}.", *releases.begin(), WHICHRANK_VERSION),
                   "Upgrade the older of the two.");
  }

 private:
  static Finding unseen(const Result<Json>& answer) {
    if (is_forbidden(answer.error()))
      return finding(Status::unknown, "You may not see this.", "Have an administrator run kubectl whichrank doctor");
    return finding(Status::unknown, answer.error().message, "Run this again when the API server answers.");
  }

  // Without those that have ended or are ending.
  std::vector<const Json*> pods_of(std::string_view component) const {
    std::vector<const Json*> pods;
    if (!seen_.pods) return pods;
    for (const Json& pod : *seen_.pods) {
      const std::string phase = json_string(pod, {"status", "phase"});
      const bool is_over =
          phase == "Failed" || phase == "Succeeded" || !json_at(pod, {"metadata", "deletionTimestamp"}).is_null();
      if (!is_over && json_string(pod, {"metadata", "labels", "app.kubernetes.io/component"}) == component)
        pods.push_back(&pod);
    }
    return pods;
  }

  std::string in(const std::string& kube_namespace) const { return kubectl_ + " -n " + shell_word(kube_namespace); }
  std::string describe(const Json& pod) const {
    return in(namespace_of(pod)) + " describe pod " + shell_word(name_of(pod));
  }

  std::string workloads() const {
    if (seen_.webhooks && seen_.webhooks->empty()) return kInstall;
    return kubectl_ + " describe deployments,daemonsets -A -l app.kubernetes.io/name=whichrank";
  }

  std::string operator_logs() const {
    if (!seen_.pods) return unseen(seen_.pods).next;
    const std::vector<const Json*> pods = pods_of("operator");
    if (pods.empty()) return workloads();
    return in(namespace_of(*pods.front())) +
           " logs -l app.kubernetes.io/name=whichrank,app.kubernetes.io/component=operator --tail 20";
  }

  const Installation& seen_;
  std::string kubectl_;
  WallTime now_;
};

}  // namespace

std::vector<Finding> check_installation(const Installation& seen, const std::string& kubectl, WallTime now) {
  constexpr std::pair<const char*, Finding (Checks::*)() const> kChecks[] = {
      {"kubernetes", &Checks::kubernetes},  {"crd", &Checks::crd},
      {"operator", &Checks::operator_pods}, {"leader", &Checks::leader},
      {"webhook", &Checks::webhook},        {"injection", &Checks::injection},
      {"admission", &Checks::admission},    {"canary", &Checks::canary},
      {"agents", &Checks::agents},          {"blocked", &Checks::blocked},
      {"demoted", &Checks::demoted},        {"tolerations", &Checks::tolerations},
      {"namespaces", &Checks::namespaces},  {"unreported", &Checks::unreported},
      {"left-out", &Checks::left_out},      {"unwatched", &Checks::unwatched},
      {"versions", &Checks::versions}};
  const Checks checks(seen, kubectl, now);
  std::vector<Finding> findings;
  for (const auto& [id, check] : kChecks) {
    const Finding found = (checks.*check)();
    findings.push_back(
        {.id = id, .status = found.status, .summary = printable(found.summary), .next = printable(found.next)});
  }
  return findings;
}

}  // namespace whichrank::cli
