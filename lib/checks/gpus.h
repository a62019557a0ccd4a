#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/checks/finding_builder.h"

// What the checks of GPUs share.

namespace whichrank::checks {

// The PCI addresses of the job's GPUs: as the runtime lists them, or else by their device nodes.
std::vector<std::string> job_gpus(const Inputs& inputs);

// Those of them that sysfs shows.
std::vector<const PciDevice*> job_gpu_devices(const Inputs& inputs);

// All that the node's own drivers may use.
std::vector<const PciDevice*> node_gpu_devices(const NodeFacts& node);

// A variable hides some of the GPUs that the job could open.
bool hides_gpus(const PodFacts& pod);

// That many GPUs are more than the pod asked for, and no variable says which of them the job uses.
bool exceeds_request(std::size_t gpus, const Settings& settings);

// The pod can open GPUs that may be other pods', as a privileged one can. Only those that were probed are its own.
bool sees_others_gpus(const Inputs& inputs);

// "GPU 3 (0000:5d:00.0)".
std::string gpu_name(const Inputs& inputs, int index);

// Others may be using it, so that it can be slow, full or late through no fault.
bool is_shared(const GpuInfo& gpu);

// The finding of a check that needs a running GPU, if none was probed.
std::optional<Finding> without_gpus(const Inputs& inputs);

// A command that shows the GPU's state.
std::string inspect_gpu(const Inputs& inputs, const std::string& address);

// Take the node out of use, look, reset.
std::string service_gpu(const Inputs& inputs, const std::string& address);

// What it means that a step on a GPU did not succeed; `work` names it, as in "the memory test". A null step never ran.
Problem step_problem(const Inputs& inputs, const GpuInfo& gpu, const ProbeStep* step, std::string_view work);

enum class Link { pcie, direct, not_known };

// `direct` is NVLink or xGMI.
Link link_between(const Inputs& inputs, const std::string& a, const std::string& b);

// The steps of these tasks, for a finding's details.
Json steps_json(const Inputs& inputs, std::initializer_list<Task> tasks);

}  // namespace whichrank::checks
