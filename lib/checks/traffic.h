#pragma once

#include "lib/checks/checks.h"
#include "lib/checks/rails.h"

// Where the job would send traffic, by NCCL's rules. A fault blocks only on such a path.

namespace whichrank::checks {

enum class Answer { no, maybe, yes };

Answer spans_nodes(const Inputs& inputs);

// It has one GPU and no peer, so NCCL has nothing to connect.
bool has_one_rank(const Inputs& inputs);

// By its resources, the devices that it was given or its settings. Being able to open every device is not asking.
bool asks_for_rdma(const Inputs& inputs);

Answer uses_rdma(const Inputs& inputs);

// The active ports that the job names, or that are the best for one of its GPUs. None if it uses no RDMA.
Ports ports_in_use(const Inputs& inputs);

// False if NCCL_P2P_DISABLE or NCCL_P2P_LEVEL turns peer access off altogether.
bool peer_access_enabled(const Settings& settings);

// Whether NCCL would copy between two GPUs over PCIe, if no NVLink or xGMI joins them.
bool uses_pcie_peer_access(const Inputs& inputs, const PciDevice& a, const PciDevice& b);

// Whether NCCL would let the card read the GPU's memory, if it uses that card.
bool uses_gpudirect(const Inputs& inputs, const PciDevice& gpu, const PciDevice& card);

}  // namespace whichrank::checks
