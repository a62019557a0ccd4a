// Random histories of a fleet, each run under one leader and again with changes of leader.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "lib/base/text.h"
#include "lib/model/names.h"
#include "operator/nodes/node_tracker.h"

namespace whichrank::op {
namespace {

using jobs::NodeState;

constexpr int kFleetNodes = 8;
constexpr int kFleetTicks = 200;
constexpr unsigned kSeedsInBatch = 75;
constexpr Seconds kFleetTick = 30s;
constexpr int kWholeGpus = 8;
constexpr int kWholeCards = 2;

struct Machine {
  Json object;
  int gpus = kWholeGpus;
  int cards = kWholeCards;
  int dead_ports = 0;  // the first so many
  bool has_driver = true;
  int booted_at = -kFleetTicks;
  int silent_until = 0;
  bool was_ever_broken = false;
  bool was_released = false;
  bool has_lost_hardware_in_service = false;  // after an hour, that is what it is taken to have
};

// An API server, kubelets, agents, tenants and an administrator around two replicas of the operator.
class SimulatedFleet {
 public:
  SimulatedFleet(unsigned seed, bool changes_leader) : world_(seed), elections_(seed), changes_leader_(changes_leader) {
    policy_ = {.taint = true, .taint_share = chance(2) ? 0.25 : 1.0, .drain = chance(2), .step_time = 10min};
    if (policy_.drain && !chance(3)) policy_.repair_job = {{"template", 1}};
    for (auto& replica : replicas_) replica.emplace(policy_, kube::ObjectRef());
    for (int i = 0; i < kFleetNodes; ++i) {
      Json& object = machines_[i].object = {{"metadata", {{"name", std::to_string(i)}}}};
      object["status"]["capacity"]["nvidia.com/gpu"] = "8";
      if (chance(3)) object["metadata"]["labels"]["nvidia.com/gpu.deploy.driver"] = "true";
      update_kubelet(machines_[i]);
    }
  }

  // One line for each tick, of all that users and pods can see.
  std::vector<std::string> run() {
    std::vector<std::string> history;
    for (; tick_ < kFleetTicks; ++tick_) {
      now_ = {now_.steady + kFleetTick, now_.wall + kFleetTick};
      maybe_change_leader();
      std::string seen = answers_to_pods();
      reconcile();
      if (tick_ > 0) disturb();
      for (Machine& machine : machines_) {
        update_kubelet(machine);
        if (tick_ >= machine.silent_until) leader().on_agent_report(name_of(machine), report_of(machine), now_);
      }
      if (chance(6)) block_a_pod(any_machine());
      reconcile();
      act();
      reconcile();
      history.push_back(seen + describe_nodes() + std::exchange(events_, ""));
    }
    return history;
  }

 private:
  int random(int below) { return static_cast<int>(world_() % below); }
  bool chance(int one_in) { return random(one_in) == 0; }
  Machine& any_machine() { return machines_.at(random(kFleetNodes)); }
  NodeTracker& replica(int index) { return replicas_.at(index).value(); }  // NOLINT(bugprone-unchecked-optional-access)
  NodeTracker& leader() { return replica(leader_); }
  static std::string name_of(const Machine& machine) { return json_string(machine.object, {"metadata", "name"}); }
  static bool is_tainted(const Machine& machine) { return !json_array(machine.object, {"spec", "taints"}).empty(); }

  void patch(Machine& machine, const Json& change) {
    machine.object.merge_patch(change);
    machine.object["metadata"]["resourceVersion"] = std::to_string(++version_);
    const NodeObject object = node_object_of(machine.object);
    for (const int index : {0, 1}) replica(index).node_changed(object);
  }

  // The other replica takes over. It has either just started, or been running all along and may have led before.
  void maybe_change_leader() {
    if (!changes_leader_ || elections_() % 40 != 0) return;
    leader_ = 1 - leader_;
    if (elections_() % 2 == 0) {
      replicas_.at(leader_).emplace(policy_, kube::ObjectRef());
      for (const Machine& machine : machines_) leader().node_changed(node_object_of(machine.object));
    }
    leader().follow();
  }

  void reconcile() {
    for (bool has_written = true; has_written;) {
      Writes writes;
      leader().reconcile(now_, writes);
      has_written = false;
      for (const Write& write : writes) {
        if (write.event) events_ += " " + write.event->reason + ":" + write.event->about.name;
        if (write.event) continue;
        has_written = true;
        apply(machines_.at(std::stoi(write.key.substr(write.key.find('/') + 1))), write.body);
      }
      replica(1 - leader_).follow();
      if (has_written) maybe_change_leader();
    }
  }

  void apply(Machine& machine, const Json& change) {
    const bool was_tainted = is_tainted(machine);
    patch(machine, change);
    if (is_tainted(machine)) {
      EXPECT_TRUE(machine.was_ever_broken) << "a good node was put out, at tick " << tick_;
    } else if (was_tainted && !machine.was_released && !machine.has_lost_hardware_in_service &&
               leader().tripped().empty() && tick_ >= machine.silent_until) {
      EXPECT_TRUE(machine.has_driver && machine.gpus == kWholeGpus && machine.cards == kWholeCards &&
                  machine.dead_ports < kWholeCards)
          << "a broken node returned, at tick " << tick_;
    }
  }

  void update_kubelet(Machine& machine) {
    const bool has_plugin = machine.has_driver && tick_ - machine.booted_at > 3;
    Json status = json_object(machine.object, {"status"});
    status["nodeInfo"]["bootID"] = std::to_string(machine.booted_at);
    status["allocatable"]["nvidia.com/gpu"] = std::to_string(has_plugin ? machine.gpus : 0);
    if (status != machine.object["status"]) patch(machine, {{"status", status}});
    const bool has_less = machine.gpus < kWholeGpus || machine.cards < kWholeCards;
    machine.has_lost_hardware_in_service |= has_less && !is_tainted(machine);
  }

  protocol::NodeReport report_of(const Machine& machine) const {
    protocol::Hardware hardware{machine.gpus, machine.cards, std::max(0, machine.cards - machine.dead_ports)};
    for (int port = 0; port < std::min(machine.cards, machine.dead_ports); ++port)
      hardware.dead_ports.push_back(fmt::format("mlx5_{}:1", port));
    Finding ports{"rdma-ports", Status::pass, "Down: " + join(hardware.dead_ports, " ")};
    if (machine.dead_ports > 0) ports.status = hardware.active_ports > 0 ? Status::warn : Status::fail;
    if (machine.cards == 0) ports.status = Status::skip;
    Finding driver{"driver", Status::pass, "The driver's state."};
    if (!machine.has_driver) driver.status = tick_ - machine.booted_at < 20 ? Status::unknown : Status::fail;
    return {.findings = {driver, ports}, .fabric_url = hardware.active_ports > 0 ? "url" : "", .hardware = hardware};
  }

  void reboot(Machine& machine) const {
    machine.booted_at = tick_;
    machine.silent_until = std::max(machine.silent_until, tick_ + 2);
  }

  static void mend(Machine& machine) {
    machine.dead_ports = 0;
    machine.has_driver = true;
  }

  // A reboot may lose a card or a GPU.
  void reboot_with_luck(Machine& machine, int luck) const {
    reboot(machine);
    if (luck != 0) mend(machine);
    if (luck == 1) machine.cards = 0;
    if (luck == 2) machine.cards = std::min(machine.cards, 1);
    if (luck == 3) machine.gpus = kWholeGpus - 1;
  }

  static void kill_ports(Machine& machine, int ports) {
    machine.dead_ports = ports;
    machine.was_ever_broken = true;
  }

  void disturb() {
    Machine& machine = any_machine();
    const int what = random(100);
    const int luck = random(8);
    if (what < 4) {
      kill_ports(machine, 1 + luck % 2);
    } else if (what < 6) {
      machine.has_driver = false;
      machine.was_ever_broken = true;
    } else if (what < 7) {
      for (int i = 0; i < 4; ++i) kill_ports(any_machine(), kWholeCards);
    } else if (what < 8) {
      for (int i = 0; i < 4; ++i) block_a_pod(any_machine());
    } else if (what < 24) {
      mend(machine);
    } else if (what < 28) {
      machine.cards = kWholeCards;
      machine.gpus = kWholeGpus;
    } else if (what < 34) {
      reboot_with_luck(machine, is_tainted(machine) ? luck : 0);
    } else if (what < 37) {
      machine.silent_until = tick_ + 3 * luck;
    } else if (what < 41 && is_tainted(machine)) {
      machine.was_released |= luck > 1;
      patch(machine,
            {{"metadata", {{"annotations", {{names::kRequestAnnotation, luck > 1 ? "release" : "acknowledge"}}}}}});
    }
  }

  // On a node with no dead port, the pod is misconfigured or lies.
  void block_a_pod(const Machine& machine) {
    const Finding finding{.id = "rdma-ports",
                          .status = Status::fail,
                          .summary = "RDMA port mlx5_0:1 is of no use.",
                          .confirms = {chance(3) ? "wrong-gid-index" : "link-fault"}};
    leader().on_preflight_report({.pod = "p", .kube_namespace = chance(3) ? "beta" : "alpha", .node = name_of(machine)},
                                 {.checks = {finding}}, now_);
  }

  // As NodeActions does, with a drain and a repair that take two ticks each.
  void act() {
    const int luck = random(8);
    for (const NodeView& view : leader().views()) {
      Machine& machine = machines_.at(std::stoi(view.object.name));
      const jobs::NodeRecord before = view.object.record.value_or(jobs::NodeRecord());
      const bool is_done = now_.wall - before.since >= 2 * kFleetTick;
      NodeWork work{.is_drained = is_done, .repair = is_done ? TaskState::succeeded : TaskState::running};
      if (before.state == NodeState::retesting && passes_again(view))
        work.check = luck == 0 ? TaskState::failed : TaskState::succeeded;
      const jobs::NodeRecord after = next_record(view, work, policy_, now_.wall);
      if (after == before && view.object.request.empty()) continue;
      if (after.state == NodeState::in_repair && before.state != after.state) reboot_with_luck(machine, luck);
      Json annotations = {{names::kRecordAnnotation, dump_json(to_json(after))}, {names::kRequestAnnotation, nullptr}};
      patch(machine, {{"metadata", {{"annotations", std::move(annotations)}}}});
    }
  }

  // Either replica may be asked. A new leader takes its own five minutes to call an agent silent, so those are left
  // out.
  std::string answers_to_pods() {
    std::string text;
    for (const int index : {leader_, 1 - leader_}) {
      for (const char* tenant : {"alpha", "beta"})
        text += fmt::format("{}[{}] ", tenant, join(replica(index).demoted(tenant), ","));
      for (const Machine& machine : machines_) {
        const auto responders = replica(index).responders({}, {name_of(machine)});
        const bool responds = !responders.empty() && responders.front().node == name_of(machine);
        text += tick_ <= machine.silent_until ? '?' : responds ? 'R' : '-';
      }
    }
    return text;
  }

  std::string describe_nodes() const {
    std::string text;
    for (const Machine& machine : machines_) {
      text += fmt::format("\n{} {} {} {}", name_of(machine), dump_json(json_at(machine.object, {"spec"})),
                          dump_json(json_at(machine.object, {"status", "conditions"})),
                          json_string(machine.object, {"metadata", "annotations", names::kRecordAnnotation}));
    }
    return text;
  }

  std::mt19937 world_;
  std::mt19937 elections_;
  const bool changes_leader_;
  NodePolicy policy_;
  Now now_{SteadyTime(1000s), WallTime(1.8e9s)};
  int tick_ = 0;
  int version_ = 0;
  std::array<Machine, kFleetNodes> machines_;
  std::array<std::optional<NodeTracker>, 2> replicas_;
  int leader_ = 0;
  std::string events_;
};

class NodeHistories : public ::testing::TestWithParam<unsigned> {};

TEST_P(NodeHistories, AreTheSameWithAndWithoutChangesOfLeader) {
  std::map<std::string, int> seeds_with;
  const std::array situations = {"\"NoSchedule",
                                 "PreferNoSchedule",
                                 "alpha[rdma-ports] beta[rdma-ports]",
                                 "alpha[rdma-ports] beta[]",
                                 "CheckRestored",
                                 "ReportedByPod",
                                 "a pod that needs it",
                                 "HardwareMissing",
                                 "has not passed since",
                                 "maxTaintedPercent",
                                 "too many nodes fail",
                                 "in-repair",
                                 "It passed the preflight",
                                 "needs-person",
                                 "It was released"};
  for (unsigned seed = GetParam(); seed < GetParam() + kSeedsInBatch; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const std::vector<std::string> steady = SimulatedFleet(seed, false).run();
    const std::vector<std::string> changing = SimulatedFleet(seed, true).run();
    for (int tick = 0; tick < kFleetTicks; ++tick) ASSERT_EQ(changing[tick], steady[tick]) << "at tick " << tick;
    const std::string whole = join(steady, "");
    for (const char* situation : situations)
      seeds_with[situation] += whole.find(situation) != std::string::npos ? 1 : 0;
  }
  for (const auto& [situation, seeds] : seeds_with) EXPECT_GT(seeds, 0) << "no history has " << situation;
}

INSTANTIATE_TEST_SUITE_P(FromSeed, NodeHistories, ::testing::Range(0U, 4 * kSeedsInBatch, kSeedsInBatch));

}  // namespace
}  // namespace whichrank::op
