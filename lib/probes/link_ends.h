#pragma once

#include <memory>
#include <vector>

#include "lib/fabric/link.h"
#include "lib/model/node_facts.h"
#include "lib/probes/rdma_endpoint.h"

namespace whichrank::probes {

// This side of a test between two nodes: a queue pair and a 64 KiB buffer on each of some ports. Nothing throws; a port
// that fails says so in its Invitation or Measurement. Ports work side by side.
class LinkEnds {
 public:
  struct Choice {
    const RdmaPort* port = nullptr;  // null if this node has none that fits
    const Gid* gid = nullptr;        // null on InfiniBand
    int pkey_index = 0;
  };

  // Only a responder's buffer can be reached by the other side.
  enum class Role { initiator, responder };

  LinkEnds(const std::vector<Choice>& choices, Role role);
  ~LinkEnds();

  std::vector<fabric::Invitation> invitations() const;

  // `peers` are in the order of the choices.
  void answer(const std::vector<fabric::Invitation>& peers);

  // Writes and reads back each buffer, and then writes for `load_time`, or only 1 MiB if that is zero.
  std::vector<fabric::Measurement> measure(const std::vector<fabric::Invitation>& peers, Seconds load_time);

 private:
  class End;
  std::vector<std::unique_ptr<End>> ends_;
};

// Whether it offers reliable connections, and carries jobs' data. EFA and iWARP do not connect this way.
bool is_testable(const RdmaPort& port);

}  // namespace whichrank::probes
