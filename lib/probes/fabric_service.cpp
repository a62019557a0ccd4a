#include "lib/probes/fabric_service.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "lib/checks/selection.h"

namespace whichrank::probes {
namespace {

using Choice = LinkEnds::Choice;

constexpr Seconds kSessionLifetime = 30s;
constexpr Seconds kLongestLoad = 5s;
constexpr int kMostTenantSessions = 32;
constexpr int kSessionsOfOneTenant = 2;

bool is_ready(const RdmaPort& port) { return port.active() && is_testable(port); }

// The port of the caller's name, or else the one in the nearest subnet; with a GID of the caller's type.
Choice choose_for(const fabric::Invitation& caller, const NodeFacts& node) {
  Choice best;
  std::pair<bool, int> best_fit{false, -1};
  for (const RdmaPort& port : node.rdma_ports) {
    if (!is_ready(port) || port.is_roce() == caller.gid_type.empty()) continue;
    for (const Gid& gid : port.gids) {
      // The table also lists the addresses of pods on this node.
      const bool is_own =
          port.interface.empty() || gid.interface == port.interface || gid.interface.starts_with(port.interface + ".");
      if (port.is_roce() && (gid.type != caller.gid_type || !is_own)) continue;
      const std::pair fit{port.name() == caller.port, fabric::common_bits(gid.value, caller.gid)};
      if (fit <= best_fit) continue;
      best = {&port, port.is_roce() ? &gid : nullptr};
      best_fit = fit;
    }
    if (!port.is_roce() && (best.port == nullptr || port.name() == caller.port)) {
      best = {&port};
      best_fit.first = port.name() == caller.port;
    }
  }
  return best;
}

}  // namespace

FabricService::Reply FabricService::handle(const std::string& path, const Json& body, const std::string& tenant) {
  sweep();
  if (path == fabric::kAnswerPath) return answer(fabric::session_from_json(body), tenant);
  if (path == fabric::kClosePath) return {200, take(json_string(body, {"id"}), tenant) != nullptr};
  if (!tenant.empty()) return {403, "only the operator may start a test"};
  if (path == fabric::kPortsPath) return ports();
  if (path == fabric::kOpenPath) return open(body);
  return path == fabric::kRunPath ? run(body) : Reply{404, "no such route"};
}

void FabricService::sweep() {
  const std::lock_guard lock(mutex_);
  std::erase_if(sessions_, [now = steady_now()](const auto& session) { return session.second.expires <= now; });
}

FabricService::Reply FabricService::ports() const {
  Json json = Json::object();
  for (const RdmaPort& port : facts_().rdma_ports) {
    if (!port.management)
      json[!is_testable(port) ? "skipped" : port.active() ? "active" : "down"].push_back(port.name());
  }
  return {200, std::move(json)};
}

FabricService::Reply FabricService::open(const Json& body) {
  const NodeFacts node = facts_();
  const PodFacts no_settings{.captured = true};
  const Json& names = json_array(body, {"ports"});
  std::vector<Choice> choices;
  for (const RdmaPort& port : node.rdma_ports) {
    const bool is_wanted = names.empty() || std::ranges::count(names, Json(port.name())) > 0;
    const Gid* gid = port.is_roce() ? checks::gid_in_force(port, no_settings) : nullptr;
    if (is_wanted && is_ready(port) && (gid != nullptr || !port.is_roce())) choices.push_back({&port, gid});
  }
  choices.resize(std::min(choices.size(), fabric::kMostPorts));
  return keep(std::make_shared<LinkEnds>(choices, LinkEnds::Role::initiator), "");
}

bool FabricService::admit(const std::string& tenant) {
  const std::lock_guard lock(mutex_);
  const auto is_own = [&](const auto& session) { return session.second.tenant == tenant; };
  const auto is_any_tenants = [](const auto& session) { return !session.second.tenant.empty(); };
  if (tenants_answering_ >= kTestsAtOnce || std::ranges::count_if(sessions_, is_own) >= kSessionsOfOneTenant ||
      std::ranges::count_if(sessions_, is_any_tenants) >= kMostTenantSessions || !tenants_rate_.take(steady_now())) {
    return false;
  }
  ++tenants_answering_;
  return true;
}

FabricService::Reply FabricService::answer(const fabric::Session& asked, const std::string& tenant) {
  if (!tenant.empty() && !admit(tenant)) return {429, "this node answers enough tests just now"};
  const NodeFacts node = facts_();
  std::vector<Choice> choices;
  choices.reserve(asked.ends.size());
  for (const fabric::Invitation& end : asked.ends) choices.push_back(choose_for(end, node));
  const auto ends = std::make_shared<LinkEnds>(choices, LinkEnds::Role::responder);
  ends->answer(asked.ends);
  Reply reply = keep(ends, tenant);
  const std::lock_guard lock(mutex_);
  if (!tenant.empty()) --tenants_answering_;
  return reply;
}

FabricService::Reply FabricService::run(const Json& body) {
  const std::shared_ptr<LinkEnds> ends = take(json_string(body, {"id"}), "");
  if (ends == nullptr) return {404, "that test has expired"};
  const Seconds load = std::min(Seconds(fabric::json_amount(body, "load_seconds")), kLongestLoad);
  return {200, to_json(ends->measure(fabric::session_from_json(json_at(body, {"peer"})).ends, load))};
}

FabricService::Reply FabricService::keep(std::shared_ptr<LinkEnds> ends, const std::string& tenant) {
  std::random_device random;
  const fabric::Session session{fmt::format("{:08x}{:08x}", random(), random()), ends->invitations()};
  const std::lock_guard lock(mutex_);
  sessions_[session.id] = {std::move(ends), tenant, steady_now() + kSessionLifetime};
  return {200, to_json(session)};
}

std::shared_ptr<LinkEnds> FabricService::take(const std::string& id, const std::string& tenant) {
  const std::lock_guard lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end() || found->second.tenant != tenant) return nullptr;
  return std::move(sessions_.extract(found).mapped().ends);
}

}  // namespace whichrank::probes
