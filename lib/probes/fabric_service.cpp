#include "lib/probes/fabric_service.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "lib/host/node/on_host.h"

namespace whichrank::probes {
namespace {

constexpr Seconds kSessionLifetime = 30s;
constexpr Seconds kLongestLoad = 5s;
constexpr int kMostTenantSessions = 32;
constexpr int kSessionsOfOneTenant = 2;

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

void FabricService::on_host(const std::function<void()>& work) const {
  // Without the host's parts a port says for itself why it cannot be tested, and the agent has logged the cause.
  std::ignore = host::run_on_host(root_, host::HostParts::network_and_devices, work);
}

FabricService::Reply FabricService::ports() const {
  const NodeFacts node = facts_();
  Json json = Json::object();
  fabric::Session described;
  for (const RdmaPort& port : node.rdma_ports) {
    if (port.management) continue;
    if (!checks::is_testable(port)) {
      json["skipped"].push_back(port.name());
    } else if (!port.active() || checks::can_answer(port)) {
      json[port.active() ? "active" : "down"].push_back(port.name());
      described.ends.push_back(checks::end_of_node(node, port).invitation);
    }
  }
  json.update(to_json(described));
  return {200, std::move(json)};
}

FabricService::Reply FabricService::open(const Json& body) {
  const NodeFacts node = facts_();
  const Json& names = json_array(body, {"ports"});
  std::vector<checks::EndChoice> choices;
  for (const RdmaPort& port : node.rdma_ports) {
    const bool is_wanted = names.empty() || std::ranges::count(names, Json(port.name())) > 0;
    if (is_wanted && checks::can_answer(port)) choices.push_back(checks::end_of_node(node, port));
  }
  choices.resize(std::min(choices.size(), fabric::kMostPorts));
  std::shared_ptr<LinkEnds> ends;
  on_host([&] { ends = std::make_shared<LinkEnds>(choices, LinkEnds::Role::initiator); });
  return keep(std::move(ends), "");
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
  std::vector<checks::EndChoice> choices;
  choices.reserve(asked.ends.size());
  for (const fabric::Invitation& end : asked.ends) choices.push_back(checks::end_to_answer(node, end));
  std::shared_ptr<LinkEnds> ends;
  on_host([&] {
    ends = std::make_shared<LinkEnds>(choices, LinkEnds::Role::responder);
    ends->answer(asked.ends);
  });
  Reply reply = keep(ends, tenant);
  const std::lock_guard lock(mutex_);
  if (!tenant.empty()) --tenants_answering_;
  return reply;
}

FabricService::Reply FabricService::run(const Json& body) {
  const std::shared_ptr<LinkEnds> ends = take(json_string(body, {"id"}), "");
  if (ends == nullptr) return {404, "that test has expired"};
  const Seconds load = std::min(Seconds(fabric::json_amount(body, "load_seconds")), kLongestLoad);
  std::vector<fabric::Measurement> measured;
  on_host([&] { measured = ends->measure(fabric::session_from_json(json_at(body, {"peer"})).ends, load); });
  return {200, to_json(measured)};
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
