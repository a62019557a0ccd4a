#include <algorithm>

#include "lib/checks/gpus.h"
#include "lib/checks/selection.h"
#include "lib/checks/traffic.h"

namespace whichrank::checks {
namespace {

std::string state_of(const RdmaPort& port) {
  return port.physical_state.empty() ? port.state : fmt::format("{} ({})", port.state, port.physical_state);
}

std::string revive(const RdmaPort& port) {
  const std::string show = "`rdma link show " + shell_word(fmt::format("{}/{}", port.device, port.number)) + "`";
  if (port.link_layer == "InfiniBand" && port.physical_state == "LinkUp") {
    return fmt::format("The link is up but no subnet manager has set it up: on the node run `sminfo -C {} -P {}`",
                       shell_word(port.device), port.number);
  }
  if (port.is_roce() && !port.interface.empty()) {
    return fmt::format("On the node run `ip link set {} up` and {}; if it stays down, check its cable and switch port.",
                       shell_word(port.interface), show);
  }
  return fmt::format("On the node run {}, and check that port's cable and switch port.", show);
}

bool is_among(const Ports& ports, const RdmaPort* port) { return std::ranges::count(ports, port) > 0; }

std::string states_of(const Ports& ports) {
  std::vector<std::string> states;
  states.reserve(ports.size());
  for (const RdmaPort* port : ports) states.push_back(fmt::format("{} is {}", port->name(), state_of(*port)));
  return listed(states);
}

// The ports that would carry GPUs' traffic if all were up, whichever of them this pod can open.
struct Layout {
  Ports of_job;
  Ports of_node;

  // Half of the rails or more are down only where a site cables no more than that.
  bool is_partly_cabled() const {
    return 2 * static_cast<std::size_t>(std::ranges::count_if(of_node, &RdmaPort::down)) >= of_node.size();
  }
};

Layout layout_of(const Inputs& inputs, const Rails& rails) {
  PodFacts with_all = inputs.pod;
  for (const RdmaPort& port : inputs.node.rdma_ports) with_all.rdma_devices.push_back(port.device);
  Ports candidates;
  for (const SelectedPort& selected : select_ports(inputs.node, with_all).ports) {
    if (!selected.port->down() || rails.should_be_up(*selected.port)) candidates.push_back(selected.port);
  }
  return {.of_job = rails.best(job_gpu_devices(inputs), candidates),
          .of_node = rails.best(node_gpu_devices(inputs.node), candidates)};
}

// NCCL passes over a port that is down, and with none left it uses sockets.
Problem no_active_port(const Inputs& inputs, const Ports& down) {
  const bool needs_rdma =
      asks_for_rdma(inputs) || (spans_nodes(inputs) == Answer::yes &&
                                std::ranges::any_of(down, [](const RdmaPort* port) { return was_set_up(*port); }));
  const std::string summary = fmt::format("No RDMA port is active: {}.", states_of(down));
  if (needs_rdma && !inputs.pod.rdma_devices.empty()) {
    return {.status = Status::fail,
            .summary = summary + unless_image_sets("NCCL_IB_DISABLE=1"),
            .next = revive(*down.front()),
            .cause = "link-fault"};
  }
  return {.status = Status::warn,
          .summary = summary + " Between nodes NCCL will use sockets.",
          .next = revive(*down.front())};
}

void judge_states(const Inputs& inputs, const Rails& rails, const std::vector<SelectedPort>& ports,
                  FindingBuilder& builder) {
  const bool all_down = std::ranges::all_of(ports, [](const SelectedPort& selected) { return selected.port->down(); });
  const Layout layout = layout_of(inputs, rails);
  Ports lost;
  for (const SelectedPort& selected : ports) {
    const RdmaPort& port = *selected.port;
    if (port.state.empty()) {
      builder.add({.status = Status::unknown,
                   .summary = fmt::format("The state of RDMA port {} could not be read.", port.name()),
                   .next = fmt::format("On the node run `ibv_devinfo -d {}`", shell_word(port.device))});
    }
    const bool is_jobs_rail = is_among(layout.of_job, &port);
    const bool serves_other_gpus = !is_jobs_rail && is_among(layout.of_node, &port);
    if (!port.down() || (serves_other_gpus && !all_down)) continue;

    std::string reason = selected.required_by;
    if (reason.empty() && selected.given && is_jobs_rail && !layout.is_partly_cabled())
      reason = "it was allocated to this pod";
    if (!reason.empty()) {
      builder.add({.status = Status::fail,
                   .summary = fmt::format("RDMA port {} is {}, and {}.", port.name(), state_of(port), reason),
                   .next = revive(port),
                   .cause = "link-fault"});
    } else if (is_jobs_rail || all_down) {
      lost.push_back(&port);
    }
  }
  if (lost.empty()) return;
  if (all_down) return builder.add(no_active_port(inputs, lost));
  builder.add({.status = Status::warn,
               .summary = fmt::format("The job will run without {} of its {}: {}.", lost.size(),
                                      counted(layout.of_job.size(), "best RDMA port"), states_of(lost)),
               .next = revive(*lost.front()) + " If it is unused, leave it out with NCCL_IB_HCA."});
}

void judge_rate(const Rails& rails, const RdmaPort& port, const Thresholds& thresholds, FindingBuilder& builder) {
  const double usual = rails.usual_rate(port);
  if (port.gigabits() == 0 || 100 * port.gigabits() >= thresholds.at("min_rate_percent") * usual) return;
  builder.add({.status = Status::warn,
               .summary = fmt::format("RDMA port {} runs at {:g} Gb/s, where like ports run at {:g}.", port.name(),
                                      port.gigabits(), usual),
               .next = fmt::format("On the node run `ibstat {} {}`, and reseat or replace that port's cable.",
                                   shell_word(port.device), port.number)});
}

// Whether the job would use the node's own address on this port. Any other comes with the pod's network attachment.
bool uses_nodes_address(const Inputs& inputs, const RdmaPort& port) {
  const bool is_in_kubernetes = inputs.peers && !inputs.peers->self.uid.empty();
  if (is_in_kubernetes && !inputs.peers->self.host_network) return false;
  // Every port has default GIDs. NVIDIA's OFED shows none outside the network namespace of the port's interface.
  if (port.gids.empty()) return std::ranges::count(inputs.pod.interfaces, port.interface, &NetworkInterface::name) > 0;
  return is_ours(port.gids.front(), inputs.pod);
}

// The agent judges only a port that lacks what others have. Many sites give addresses to pods alone, and a virtual
// function's GIDs may be hidden in a pod.
bool lacks_siblings_address(const RdmaPort& port, const Ports& in_use) {
  const auto has_address = [](const RdmaPort* other) { return !std::ranges::all_of(other->gids, is_link_local); };
  return !port.gids.empty() && !has_address(&port) && std::ranges::any_of(in_use, has_address);
}

// False if the port cannot be said to have a good GID.
bool judge_gid(const Inputs& inputs, const SelectedPort& selected, bool only_port, FindingBuilder& builder) {
  const RdmaPort& port = *selected.port;
  const std::string table = shell_word(fmt::format("/sys/class/infiniband/{}/ports/{}/gids", port.device, port.number));
  const std::string variable = gid_index_variable(inputs.pod);
  const std::string index = variable + "=" + setting(inputs.pod, variable);
  const bool is_nodes_address = uses_nodes_address(inputs, port);
  const std::string attach = "Attach the pod to that port's network (SR-IOV or macvlan), or set hostNetwork: true.";
  std::string give_address = attach;
  if (is_nodes_address && port.interface.empty()) {
    give_address = "Give its network interface an IP address; `grep -r . " + table + "` lists the GIDs.";
  } else if (is_nodes_address) {
    give_address =
        fmt::format("Give {0} an IP address; see `ip address show {0}` on the node.", shell_word(port.interface));
  }
  const Gid* gid = gid_in_force(port, inputs.pod);
  const auto routable = std::ranges::find_if(port.gids.rbegin(), port.gids.rend(), [&](const Gid& entry) {
    return !is_link_local(entry) && is_ours(entry, inputs.pod);
  });
  const bool wrong_index = !variable.empty() && routable != port.gids.rend();
  const std::string change_index =
      wrong_index
          ? fmt::format("Remove {0}, so that NCCL finds the index itself, or set {0}={1}.", variable, routable->index)
          : "";

  // NCCL reads a GID only when it connects to another node.
  const Status if_unusable = uses_rdma(inputs) == Answer::yes ? Status::fail : Status::warn;
  const Status if_elsewhere = only_port || !selected.required_by.empty() ? if_unusable : Status::warn;
  const Fault fault = is_nodes_address && !wrong_index ? Fault::node : Fault::job;

  if (!port.gids_read) {
    builder.add({.status = Status::unknown,
                 .summary = fmt::format("The GIDs of RoCE port {} could not be read.", port.name()),
                 .next = "Run `grep -r . " + table + "`"});
  } else if (port.gids.empty() && !is_nodes_address) {
    builder.add({.status = selected.can_open ? if_elsewhere : Status::warn,
                 .summary = fmt::format("RoCE port {} has no GID in this pod's network.", port.name()),
                 .next = attach,
                 .cause = "wrong-gid-index",
                 .fault = Fault::job});
  } else if (gid == nullptr) {
    builder.add(
        {.status = if_unusable,
         .summary = fmt::format("RoCE port {} has no GID{}.", port.name(), variable.empty() ? "" : " at " + index),
         .next = wrong_index ? change_index : give_address,
         .cause = "wrong-gid-index",
         .fault = fault});
  } else if (selected.can_open && !is_ours(*gid, inputs.pod)) {
    builder.add({.status = if_elsewhere,
                 .summary = fmt::format("GID {} of RoCE port {} belongs to {}, which is not in this pod's network.",
                                        gid->index, port.name(), gid->interface),
                 .next = wrong_index ? change_index : attach,
                 .cause = "wrong-gid-index",
                 .fault = Fault::job});
  } else if (is_link_local(*gid)) {
    builder.add({.status = Status::warn,
                 .summary = fmt::format("RoCE port {} would use link-local GID {}, which reaches only its own segment.",
                                        port.name(), gid->index),
                 .next = wrong_index ? change_index : give_address,
                 .fault = fault});
  } else {
    return true;
  }
  return false;
}

void judge_missing(const Inputs& inputs, const PortSelection& selection, FindingBuilder& builder) {
  std::vector<std::string> present;
  present.reserve(inputs.node.rdma_ports.size());
  for (const RdmaPort& port : inputs.node.rdma_ports) present.push_back(port.name());
  // One list often serves nodes of several shapes, so only a pod that would waste its devices is stopped.
  builder.add({.status = selection.ports.empty() && !inputs.pod.rdma_devices.empty() ? Status::fail : Status::warn,
               .summary = fmt::format("The job names RDMA device {}, but this node has {}.", listed(selection.missing),
                                      present.empty() ? "none" : listed(present, 6)),
               .next = "Correct NCCL_IB_HCA or UCX_NET_DEVICES; `ls /sys/class/infiniband` lists the devices.",
               .cause = "wrong-hca",
               .fault = Fault::job});
}

}  // namespace

Finding judge_rdma_ports(const Inputs& inputs, const Thresholds& thresholds) {
  if (const std::string cause = rdma_disabled_by(inputs.pod); !cause.empty())
    return skipped(cause + " turns RDMA off.");
  const PortSelection selection = select_ports(inputs.node, inputs.pod);
  if (selection.ports.empty() && selection.missing.empty()) {
    return skipped(inputs.pod.rdma_devices.empty() ? "This job names no RDMA device and can open none."
                                                   : "This job selects none of its RDMA devices.");
  }
  if (uses_rdma(inputs) == Answer::no) return skipped("This job has no second node, and asks for no RDMA device.");
  const Rails rails(inputs.node);
  FindingBuilder builder;
  judge_states(inputs, rails, selection.ports, builder);
  if (!selection.missing.empty()) judge_missing(inputs, selection, builder);

  // NCCL prefers the best ports whether or not they have a GID, so a good spare port is no way out.
  const Ports in_use = ports_in_use(inputs);
  const bool none_is_ours = std::ranges::none_of(in_use, [&](const RdmaPort* port) {
    const Gid* gid = gid_in_force(*port, inputs.pod);
    return !port->is_roce() || (gid != nullptr && is_ours(*gid, inputs.pod));
  });
  std::vector<std::string> active;
  std::vector<std::string> closed;
  bool gids_good = true;
  for (const SelectedPort& selected : selection.ports) {
    const RdmaPort& port = *selected.port;
    const bool is_used = is_among(in_use, &port);
    builder.details["ports"][port.name()] = {
        {"state", port.state}, {"rate", port.rate}, {"link_layer", port.link_layer}, {"used", is_used}};
    if (!port.active()) continue;
    active.push_back(port.name());
    if (!selected.can_open) closed.push_back(port.device);
    if (is_used) judge_rate(rails, port, thresholds, builder);
    const bool is_named_but_closed = !selected.can_open && !selected.required_by.empty();
    if (inputs.pod.is_whole_node && !lacks_siblings_address(port, in_use)) continue;
    if (port.is_roce() && (is_used || is_named_but_closed))
      gids_good &= judge_gid(inputs, selected, none_is_ours, builder);
  }

  if (!closed.empty() && closed.size() == active.size()) {
    builder.add(
        {.status = Status::warn,
         .summary =
             fmt::format("The job asks for {}, but this pod cannot open it, so NCCL will use sockets.", listed(closed)),
         .next = "Request the cluster's RDMA resource for the container; `ls -l /dev/infiniband` shows what it has.",
         .cause = "rdma-device-not-exposed",
         .fault = Fault::job});
  } else if (!active.empty()) {
    builder.rule_out("rdma-device-not-exposed");
    if (gids_good) builder.rule_out("wrong-gid-index");
  }
  const bool efa = !selection.ports.empty() && selection.ports.front().port->is_efa();
  return builder.finish(fmt::format("{} {} active{}.", listed(active), active.size() == 1 ? "is" : "are",
                                    efa ? ", as EFA ports always claim to be" : ""));
}

}  // namespace whichrank::checks
