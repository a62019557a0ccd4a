#pragma once

#include <memory>
#include <vector>

#include "lib/checks/rdma_ends.h"
#include "lib/probes/rdma_endpoint.h"

namespace whichrank::probes {

// This side of a test between two nodes: a queue pair and a 64 KiB buffer on each of some ports. Nothing throws; a port
// that fails says so in its Invitation or Measurement. Ports work side by side.
class LinkEnds {
 public:
  // Only a responder's buffer can be reached by the other side.
  enum class Role { initiator, responder };

  LinkEnds(const std::vector<checks::EndChoice>& choices, Role role);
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

}  // namespace whichrank::probes
