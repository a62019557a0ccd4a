#include <algorithm>

#include "lib/checks/finding_builder.h"
#include "lib/checks/selection.h"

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

void judge_states(const Inputs& inputs, const std::vector<SelectedPort>& ports, FindingBuilder& builder) {
  const bool all_down = std::ranges::all_of(ports, [](const SelectedPort& selected) { return selected.port->down(); });
  std::vector<const RdmaPort*> spare;
  std::vector<std::string> names;
  for (const auto& [port, can_open, required_by] : ports) {
    if (port->state.empty()) {
      builder.add({Status::unknown, fmt::format("The state of RDMA port {} could not be read.", port->name()),
                   fmt::format("On the node run `ibv_devinfo -d {}`", shell_word(port->device))});
    } else if (port->down() && !required_by.empty()) {
      builder.add({Status::fail, fmt::format("RDMA port {} is {}, and {}.", port->name(), state_of(*port), required_by),
                   revive(*port), "link-fault"});
    } else if (port->down()) {
      spare.push_back(port);
      names.push_back(fmt::format("{} is {}", port->name(), state_of(*port)));
    }
  }
  if (spare.empty()) return;
  if (all_down && !inputs.pod.rdma_devices.empty()) {
    builder.add({Status::fail,
                 fmt::format("No RDMA port is active: {}.{}", listed(names), unless_image_sets("NCCL_IB_DISABLE=1")),
                 revive(*spare.front()), "link-fault"});
  } else {
    builder.add({Status::warn,
                 fmt::format("The job will run without {} of {}: {}.", spare.size(), counted(ports.size(), "RDMA port"),
                             listed(names)),
                 revive(*spare.front()) + " If it is unused, leave it out with NCCL_IB_HCA."});
  }
}

// False if the port cannot be said to have a good GID.
bool judge_gid(const Inputs& inputs, const SelectedPort& selected, bool only_port, FindingBuilder& builder) {
  const RdmaPort& port = *selected.port;
  const std::string table = shell_word(fmt::format("/sys/class/infiniband/{}/ports/{}/gids", port.device, port.number));
  const std::string variable = gid_index_variable(inputs.pod);
  const std::string index = variable + "=" + setting(inputs.pod, variable);
  const std::string give_address =
      port.interface.empty()
          ? "Give its network interface an IP address; `grep -r . " + table + "` lists the GIDs."
          : fmt::format("Give {0} an IP address; see `ip address show {0}` on the node.", shell_word(port.interface));
  const Gid* gid = gid_in_force(port, inputs.pod);
  const auto routable = std::ranges::find_if(port.gids.rbegin(), port.gids.rend(), [&](const Gid& entry) {
    return !is_link_local(entry) && is_ours(entry, inputs.pod);
  });
  const bool wrong_index = !variable.empty() && routable != port.gids.rend();
  const std::string change_index =
      wrong_index
          ? fmt::format("Remove {0}, so that NCCL finds the index itself, or set {0}={1}.", variable, routable->index)
          : "";

  if (!port.gids_read) {
    builder.add({Status::unknown, fmt::format("The GIDs of RoCE port {} could not be read.", port.name()),
                 "Run `grep -r . " + table + "`"});
  } else if (gid == nullptr) {
    builder.add({Status::fail,
                 fmt::format("RoCE port {} has no GID{}.", port.name(), variable.empty() ? "" : " at " + index),
                 wrong_index ? change_index : give_address, "wrong-gid-index", wrong_index ? Fault::job : Fault::node});
  } else if (selected.can_open && !is_ours(*gid, inputs.pod)) {
    builder.add({only_port || !selected.required_by.empty() ? Status::fail : Status::warn,
                 fmt::format("GID {} of RoCE port {} belongs to {}, which is not in this pod's network.", gid->index,
                             port.name(), gid->interface),
                 wrong_index ? change_index
                             : "Attach the pod to that port's network (SR-IOV or macvlan), or set hostNetwork: true.",
                 "wrong-gid-index", Fault::job});
  } else if (is_link_local(*gid)) {
    builder.add({Status::warn,
                 fmt::format("RoCE port {} would use link-local GID {}, which reaches only its own segment.",
                             port.name(), gid->index),
                 wrong_index ? change_index : give_address, "", wrong_index ? Fault::job : Fault::node});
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
  builder.add({selection.ports.empty() && !inputs.pod.rdma_devices.empty() ? Status::fail : Status::warn,
               fmt::format("The job names RDMA device {}, but this node has {}.", listed(selection.missing),
                           present.empty() ? "none" : listed(present, 6)),
               "Correct NCCL_IB_HCA or UCX_NET_DEVICES; `ls /sys/class/infiniband` lists the devices.", "wrong-hca",
               Fault::job});
}

}  // namespace

Finding judge_rdma_ports(const Inputs& inputs, const Thresholds& /*thresholds*/) {
  if (rdma_disabled(inputs.pod)) return skipped("NCCL_IB_DISABLE turns RDMA off.");
  const PortSelection selection = select_ports(inputs.node, inputs.pod);
  if (selection.ports.empty() && selection.missing.empty()) {
    return skipped(inputs.pod.rdma_devices.empty() ? "This job names no RDMA device and can open none."
                                                   : "This job selects none of its RDMA devices.");
  }
  FindingBuilder builder;
  judge_states(inputs, selection.ports, builder);
  if (!selection.missing.empty()) judge_missing(inputs, selection, builder);

  std::vector<std::string> active;
  std::vector<std::string> closed;
  const bool none_is_ours = std::ranges::none_of(selection.ports, [&](const SelectedPort& selected) {
    const Gid* gid = gid_in_force(*selected.port, inputs.pod);
    return selected.port->active() && (!selected.port->is_roce() || (gid != nullptr && is_ours(*gid, inputs.pod)));
  });
  bool gids_good = true;
  for (const SelectedPort& selected : selection.ports) {
    const RdmaPort& port = *selected.port;
    builder.details["ports"][port.name()] = {
        {"state", port.state}, {"rate", port.rate}, {"link_layer", port.link_layer}};
    if (!port.active()) continue;
    active.push_back(port.name());
    if (!selected.can_open) closed.push_back(port.device);
    if (port.is_roce()) gids_good &= judge_gid(inputs, selected, none_is_ours, builder);
  }

  if (!closed.empty() && closed.size() == active.size()) {
    builder.add(
        {Status::warn,
         fmt::format("The job asks for {}, but this pod cannot open it, so NCCL will use sockets.", listed(closed)),
         "Request the cluster's RDMA resource for the container; `ls -l /dev/infiniband` shows what it has.",
         "rdma-device-not-exposed", Fault::job});
  } else if (!active.empty()) {
    builder.rule_out("rdma-device-not-exposed");
    if (gids_good) builder.rule_out("wrong-gid-index");
  }
  const bool efa = !selection.ports.empty() && selection.ports.front().port->is_efa();
  return builder.finish(fmt::format("{} {} active{}.", listed(active), active.size() == 1 ? "is" : "are",
                                    efa ? ", as EFA ports always claim to be" : ""));
}

}  // namespace whichrank::checks
