#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "cli/cluster/check_result.h"
#include "cli/cluster/node_status.h"
#include "cli/cluster/objects.h"
#include "cli/cluster/release.h"
#include "cli/commands/commands.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/jobs/node_check.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kPollInterval = 1s;
constexpr Seconds kLongestCheck = 10min;  // besides a burn-in

struct Check {
  std::string node;
  std::string pod;
  std::string phase;
  std::optional<int> status;
};

Result<std::vector<Json>> nodes_named(const Kubectl& kubectl, const std::vector<std::string>& names) {
  const Result<Json> all = kubectl.list({"nodes"});
  if (!all) return all.error();
  std::vector<Json> nodes;
  for (const std::string& name : names) {
    const auto found = std::ranges::find_if(*all, [&](const Json& node) { return name_of(node) == name; });
    if (found == all->end()) return Error{"no node is named " + printable(name)};
    nodes.push_back(*found);
  }
  return nodes;
}

Result<Check> start(const Kubectl& ours, const Json& pattern, const Json& node, const NodeOptions& options) {
  std::vector<std::string> arguments{"--level=" + options.level};
  if (options.level == "burn-in") arguments.push_back(fmt::format("--duration={}", options.duration));
  const Json pod = jobs::check_pod(pattern, name_of(node), jobs::all_gpus_of(node), arguments);
  const Check check{.node = name_of(node), .pod = fmt::format("check-{:08x}", std::random_device()())};
  const auto created =
      ours.text({"run", check.pod, "--image=none", "--restart=Never", "--overrides=" + dump_json(pod)});
  if (!created) return created.error();
  return check;
}

// Returns what to print, once the check has ended.
std::string follow(const Kubectl& ours, Check& check, const Json& pod, Seconds waited, const NodeOptions& options) {
  const std::string phase = json_string(pod, {"status", "phase"});
  if (phase == "Succeeded" || phase == "Failed") {
    std::string output = ours.text({"logs", check.pod}).value_or("");
    check.status = output.find("\nBlocked: ") != std::string::npos ? kExitFailed : kExitBadInput;
    if (phase == "Succeeded") {
      const CheckResult result = review_check(output, ours.json({"get", "node", check.node}));
      check.status = result.exit_code;
      output = result.text;
    }
    std::string text = check.node + ":\n";
    for (const std::string& line :
         split(output.empty() ? "Its pod failed. " + json_string(pod, {"status", "message"}) : output, '\n'))
      text += "  " + printable(line) + "\n";
    return text;
  }
  const bool is_scheduled = !json_string(pod, {"spec", "nodeName"}).empty();
  const std::string state = phase == "Running" ? "checking"
                            : is_scheduled     ? "starting"
                                               : "waiting for its GPUs to be free";
  if (!pod.is_null() && std::exchange(check.phase, state) != state) log(check.node + ": " + state);
  const Seconds limit = Seconds(options.wait_seconds) + (is_scheduled ? kLongestCheck + Seconds(options.duration) : 0s);
  if (!pod.is_null() && waited < limit) return "";
  check.status = kExitBadInput;
  return fmt::format("{} was not checked: {}.\n", check.node,
                     pod.is_null() ? "its pod gave way to a job, or was deleted" : "it was still " + state);
}

}  // namespace

Result<int> check(const Kubectl& kubectl, const NodeOptions& options) {
  const Result<Release> release = find_release(kubectl);
  if (!release) return release.error();
  const Kubectl& ours = release->kubectl;
  const Result<Json> pattern = ours.json({"get", "podtemplate", release->name + "-check"});
  const Result<std::vector<Json>> nodes = pattern ? nodes_named(kubectl, options.nodes) : pattern.error();
  if (!nodes) return nodes.error();

  int status = kExitFine;
  std::vector<Check> checks;
  for (const Json& node : *nodes) {
    const Result<Check> started = start(ours, *pattern, node, options);
    if (started) checks.push_back(*started);
    if (!started) log(name_of(node) + ": " + started.error().message);
    if (!started) status = kExitBadInput;
  }
  for (const SteadyTime began = steady_now(); !checks.empty(); sleep_for(kPollInterval)) {
    const Result<Json> pods = ours.list({"pods", std::string("--selector=") + names::kNodeTaskLabel});
    if (!pods) return pods.error();
    for (Check& check : checks) {
      const auto pod = std::ranges::find_if(*pods, [&](const Json& listed) { return name_of(listed) == check.pod; });
      const std::string text = follow(ours, check, pod == pods->end() ? Json() : *pod, steady_now() - began, options);
      if (!check.status) continue;
      std::ignore = ours.text({"delete", "pod", check.pod, "--wait=false"});
      status = status == kExitFailed || check.status == kExitFailed ? kExitFailed : std::max(status, *check.status);
      if (Result<int> printed = print_and_exit(text, status); !printed) return printed;
    }
    std::erase_if(checks, [](const Check& check) { return check.status.has_value(); });
  }
  return status;
}

Result<int> ask_for(const std::string& request, const Kubectl& kubectl, const NodeOptions& options) {
  const Result<std::vector<Json>> nodes = nodes_named(kubectl, options.nodes);
  if (!nodes) return nodes.error();
  std::string text;
  for (const Json& node : *nodes) {
    const jobs::NodeState state = jobs::record_on(node).value_or(jobs::NodeRecord()).state;
    // Without nodes.taint a node has no state, and may still wait for hardware that has been removed.
    const bool has_something_to_accept = !confirmed_fault(node).empty() || !lacking_hardware(node).empty();
    if (state == jobs::NodeState::in_service && (request != "release" || !has_something_to_accept)) {
      text += name_of(node) + " is in service, so there is nothing to " + request + ".\n";
      continue;
    }
    const auto asked = kubectl.text(
        {"annotate", "--overwrite", "node", name_of(node), fmt::format("{}={}", names::kRequestAnnotation, request)});
    if (!asked) return asked.error();
    text += fmt::format("{} ({}): the operator has been asked to {} it.\n", name_of(node), to_string(state), request);
  }
  return print_and_exit(text, kExitFine);
}

}  // namespace whichrank::cli
