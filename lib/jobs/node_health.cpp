#include "lib/jobs/node_health.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "lib/base/text.h"
#include "lib/jobs/node_check.h"
#include "lib/jobs/resources.h"

namespace whichrank::jobs {
namespace {

constexpr Seconds kClaimLifetime = 1h;
constexpr Seconds kClaimRenewal = 1min;  // each renewal is a write, and a tenant decides how often pods are blocked
constexpr std::size_t kMaxClaims = 64;
constexpr std::size_t kMaxClaimedPorts = 8;
constexpr std::size_t kLongestPortName = 40;
constexpr std::size_t kLongestFaultMessage = 800;
// A new MIG layout advertises fewer GPUs. So does a lost driver, which may take ten minutes to be missed.
constexpr Seconds kFewerAdvertisedBecomesNormal = 1h;
// A driver that is loaded or upgraded takes its devices away for some minutes.
constexpr Seconds kVanishedBecomesFault = 10min;
constexpr const char* kPortsCheck = "rdma-ports";
constexpr const char* kReleaseAdvice = " If that is meant, run `kubectl whichrank release` on the node.";

// Times are stored in whole seconds, and must read back the same.
WallTime whole_seconds(WallTime time) { return std::chrono::floor<std::chrono::seconds>(time); }

// The causes that no setting of a pod can bring about. A link fault is matched by its port instead.
FaultyParts hardware_causes(const Finding& finding) {
  FaultyParts parts;
  for (const std::string& cause : finding.confirms) {
    if (cause == "gpu-fault" || cause == "acs-enabled") parts.insert(cause);
  }
  return parts;
}

// The words that look like "mlx5_0:1".
FaultyParts ports_named_in(std::string text) {
  const auto is_separator = [](unsigned char c) { return std::isalnum(c) == 0 && c != '_' && c != '-' && c != ':'; };
  std::ranges::replace_if(text, is_separator, ' ');
  FaultyParts ports;
  for (const std::string& word : split(text, ' ')) {
    const std::size_t colon = word.find(':');
    const bool is_port = colon != std::string::npos && parse_int(word.substr(colon + 1));
    if (is_port && word.size() <= kLongestPortName && ports.size() < kMaxClaimedPorts) ports.insert(word);
  }
  return ports;
}

std::string confirmed_message(const std::string& check, const std::string& part) {
  if (check == kPortsCheck) {
    return fmt::format(
        "RDMA port {} is down, and a pod that needs it was blocked. Next: On the node run `rdma link`, and check that "
        "port's cable and switch port.",
        part);
  }
  return fmt::format(
      "A pod's preflight failed {} here, and the agent sees the same cause, {}. Next: Run `kubectl whichrank check` on "
      "the node.",
      check, part);
}

void confirm_claims(NodeHealth& health, WallTime now) {
  for (auto& [scope, claim] : health.claims) {
    const std::string& check = scope.first;
    const auto result = health.results.find(check);
    if (result == health.results.end() || result->second.status != Status::warn) continue;
    const auto part = std::ranges::find_first_of(claim.parts, result->second.parts);
    if (part == claim.parts.end()) continue;
    claim.agent_saw = result->second;
    health.faults.try_emplace(check,
                              OpenFault{.message = confirmed_message(check, *part), .since = now, .part = *part});
  }
}

// Many nodes have a standing warning, such as a port that was never cabled, so a warning about something else passes.
bool has_passed(const NodeHealth& health, const std::string& check, const OpenFault& fault) {
  const auto result = health.results.find(check);
  if (result == health.results.end()) return false;
  if (result->second.status != Status::warn) return result->second.status == Status::pass;
  const bool has_its_ports = health.hardware && health.hardware->active_ports >= health.had.active_ports;
  return !result->second.parts.contains(fault.part) && (check != kPortsCheck || has_its_ports);
}

bool is_still_seen(const NodeHealth& health, const std::string& check, const OpenFault& fault) {
  const auto result = health.results.find(check);
  return result != health.results.end() &&
         (result->second.status == Status::fail || result->second.parts.contains(fault.part));
}

// Whether a check that warned or failed now gives another result.
bool has_trouble_changed(const std::map<std::string, AgentResult>& before,
                         const std::map<std::string, AgentResult>& after) {
  return std::ranges::any_of(before, [&](const auto& entry) {
    const auto& [check, result] = entry;
    const bool was_trouble = result.status == Status::warn || result.status == Status::fail;
    return was_trouble && after.contains(check) && after.at(check) != result;
  });
}

// Release 0.1.0 stored only the condition, which does not say whether a pod's claim was behind it.
void explain_inherited_fault(NodeHealth& health) {
  const auto fault = health.faults.find(kPortsCheck);
  const auto result = health.results.find(kPortsCheck);
  if (fault == health.faults.end() || result == health.results.end() || result->second.status != Status::warn) return;
  const FaultyParts named = ports_named_in(fault->second.message);
  const auto port = std::ranges::find_first_of(named, result->second.parts);
  fault->second.by_agent = false;
  if (port != named.end()) fault->second.part = *port;
}

jobs::Equipment equipment_now(const NodeHealth& health, const KubeletStatus& kubelet) {
  const protocol::Hardware seen = health.hardware.value_or(protocol::Hardware());
  return {.gpus = seen.gpus,
          .advertised_gpus = kubelet.advertised_gpus,
          .rdma_cards = seen.rdma_cards,
          .active_ports = seen.active_ports};
}

std::string fewer_gpus(std::int64_t gpus, const Equipment& had) {
  return fmt::format("Its PCI bus has {} of the {} GPUs that it had.", gpus, had.gpus);
}

std::string fewer_advertised(std::int64_t gpus, const Equipment& had) {
  return fmt::format("It advertises {} of the {} GPUs that it did.", gpus, had.advertised_gpus);
}

std::string fewer_cards(std::int64_t cards, const Equipment& had) {
  return fmt::format("It has {} of the {} RDMA cards that it had.", cards, had.rdma_cards);
}

}  // namespace

KubeletStatus kubelet_status_of(const Json& node) {
  KubeletStatus kubelet{.boot_id = json_string(node, {"status", "nodeInfo", "bootID"})};
  for (const Json& count : all_gpus_of(node))
    kubelet.advertised_gpus += std::llround(parse_quantity(count).value_or(0));
  return kubelet;
}

bool is_check_id(const std::string& id) {
  return !id.empty() && id.size() <= 40 && id.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") == std::string::npos;
}

std::string fault_reason(const std::string& check) {
  std::string reason;
  for (const std::string& word : split(check, '-')) reason += upper_first(word);
  return reason + "Failed";
}

void NodeHealth::add_report(const protocol::NodeReport& report, const KubeletStatus& kubelet, const NodeRecord& record,
                            WallTime now) {
  now = whole_seconds(now);
  if (report.hardware) hardware = report.hardware;
  fabric_url = report.fabric_url;
  boot_id = kubelet.boot_id;
  silent_since.reset();
  vanished_at = vanished().empty() ? std::nullopt : std::optional(vanished_at.value_or(now));
  if (vanished_at && now - *vanished_at >= kVanishedBecomesFault) is_out = true;
  if (record.holds_node() && !record.is_followed_by(heard_at)) heard_at = now;

  const std::map<std::string, AgentResult> before = std::exchange(results, {});
  const std::size_t claims_before = claims.size();
  for (const Finding& finding : report.findings) {
    if (!is_check_id(finding.id)) continue;
    AgentResult& result = results[finding.id] = {.status = finding.status, .parts = hardware_causes(finding)};
    if (finding.id == kPortsCheck && hardware)
      result.parts.insert(hardware->dead_ports.begin(), hardware->dead_ports.end());
    for (auto& [scope, claim] : claims) {
      if (scope.first == finding.id && !claim.agent_saw) claim.agent_saw = result;
    }
    std::erase_if(
        claims, [&](const auto& claim) { return claim.first.first == finding.id && claim.second.agent_saw != result; });
    if (finding.status != Status::fail) continue;
    OpenFault& fault = faults[finding.id];
    if (!fault.by_agent) fault.since = now;
    fault.by_agent = true;
    fault.message = shorten(finding.next.empty() ? finding.summary : finding.summary + " Next: " + finding.next,
                            kLongestFaultMessage);
  }
  if (claims.size() < claims_before || has_trouble_changed(before, results)) cleared_at = now;
  if (before.empty()) explain_inherited_fault(*this);
  is_out |= !faults.empty();
  std::erase_if(faults, [&](const auto& fault) { return has_passed(*this, fault.first, fault.second); });
  confirm_claims(*this, now);
}

void NodeHealth::add_claim(const CheckScope& scope, const std::string& pod, const Finding& finding, WallTime now) {
  if (claims.size() >= kMaxClaims && !claims.contains(scope)) return;
  now = whole_seconds(now);
  const auto [entry, is_new] = claims.try_emplace(scope, Claim{.since = now});
  Claim& claim = entry->second;
  if (!is_new && now - claim.renewed < kClaimRenewal && !claim.parts.empty()) return;
  if (is_new || now - claim.renewed >= kClaimRenewal) {
    claim.pod = pod;
    claim.renewed = now;
  }
  const bool is_link_fault = std::ranges::count(finding.confirms, "link-fault") > 0;
  claim.parts = is_link_fault ? ports_named_in(finding.summary) : hardware_causes(finding);
  confirm_claims(*this, now);
}

void NodeHealth::add_pass(const CheckScope& scope, WallTime now) {
  if (claims.erase(scope) > 0) cleared_at = whole_seconds(now);
}

void NodeHealth::advance(const KubeletStatus& kubelet, const NodeRecord& record, WallTime now) {
  std::erase_if(claims, [&](const auto& claim) { return now - claim.second.renewed > kClaimLifetime; });
  is_out = !faults.empty() || record.holds_node() || (is_out && !lacks(kubelet).empty());

  const Equipment has = equipment_now(*this, kubelet);
  had = {.gpus = std::max(had.gpus, has.gpus),
         .advertised_gpus = std::max(had.advertised_gpus, has.advertised_gpus),
         .rdma_cards = std::max(had.rdma_cards, has.rdma_cards),
         .active_ports = std::max(had.active_ports, has.active_ports)};
  if (!is_out && less_since && now - *less_since > kFewerAdvertisedBecomesNormal)
    had.advertised_gpus = has.advertised_gpus;
  const bool advertises_less = !is_out && has.advertised_gpus < had.advertised_gpus;
  less_since = advertises_less ? std::optional(less_since.value_or(whole_seconds(now))) : std::nullopt;
}

void NodeHealth::accept(const KubeletStatus& kubelet) {
  had = equipment_now(*this, kubelet);
  vanished_at.reset();
  std::erase_if(faults, [&](const auto& fault) { return !is_still_seen(*this, fault.first, fault.second); });
  is_out = !faults.empty();
}

bool NodeHealth::agent_fails() const {
  return std::ranges::any_of(results, [](const auto& result) { return result.second.status == Status::fail; });
}

std::string NodeHealth::vanished() const {
  if (!hardware) return "";
  if (hardware->gpus + hardware->passed_through_gpus < had.gpus) return fewer_gpus(hardware->gpus, had);
  if (hardware->rdma_cards < had.rdma_cards && !hardware->may_lend_cards) return fewer_cards(hardware->rdma_cards, had);
  return "";
}

std::string NodeHealth::lacks_in_service(const KubeletStatus& kubelet) const {
  if (std::string lack = vanished(); !lack.empty()) return lack + kReleaseAdvice;
  if (hardware && !hardware->dead_ports.empty() && hardware->active_ports < had.active_ports) {
    return fmt::format("Only {} of the {} RDMA ports that it had are active. Down: {}.{}", hardware->active_ports,
                       had.active_ports, join(hardware->dead_ports, ", "), kReleaseAdvice);
  }
  if (kubelet.advertised_gpus >= had.advertised_gpus) return "";
  return fewer_advertised(kubelet.advertised_gpus, had) + kReleaseAdvice;
}

std::string NodeHealth::lacks(const KubeletStatus& kubelet) const {
  if (!results.empty() && boot_id != kubelet.boot_id) return "Its agent has not reported since it rebooted.";
  const Equipment has = equipment_now(*this, kubelet);
  if (has.gpus < had.gpus) return fewer_gpus(has.gpus, had);
  if (has.rdma_cards < had.rdma_cards) return fewer_cards(has.rdma_cards, had);
  return has.advertised_gpus < had.advertised_gpus ? fewer_advertised(has.advertised_gpus, had) : "";
}

std::optional<NodeFault> NodeHealth::fault(const KubeletStatus& kubelet) const {
  // A fault for which the node can be tainted comes first, and then one that the agent still sees.
  const auto urgency = [&](const auto& entry) {
    return std::pair(!entry.second.demoted, is_still_seen(*this, entry.first, entry.second));
  };
  const std::string lack = is_out ? lacks(kubelet) : "";
  if (const auto worst = std::ranges::max_element(faults, {}, urgency); worst != faults.end()) {
    const auto& [check, open] = *worst;
    std::string message = open.message;
    if (results.contains(check) && !is_still_seen(*this, check, open)) {
      message =
          fmt::format("{} has not passed since it failed, and now gives {}.{}{}{} The failure was: {}", check,
                      to_string(results.at(check).status), lack.empty() ? "" : " ", lack, kReleaseAdvice, message);
    }
    return NodeFault{check, fault_reason(check), message, true};
  }
  if (!lack.empty()) return NodeFault{"hardware", "HardwareMissing", lack + kReleaseAdvice, true};
  if (claims.empty()) return std::nullopt;
  // None of the tenant's own text, which would show on an object that it does not own.
  const auto& [about, claim] = *claims.begin();
  return NodeFault{about.first, "ReportedByPod",
                   fmt::format("A pod's preflight failed {} here; the agent has not confirmed it. Next: kubectl -n {} "
                               "describe pod {}",
                               about.first, about.second, claim.pod)};
}

}  // namespace whichrank::jobs
