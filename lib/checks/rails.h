#pragma once

#include <vector>

#include "lib/model/node_facts.h"

// Which RDMA ports carry a GPU's traffic, and which are spare. A port that is down reports a false rate, so what it
// should do is taken from the node's other cards of its kind: the same chip, link layer and number of ports.

namespace whichrank::checks {

using Ports = std::vector<const RdmaPort*>;

class Rails {
 public:
  explicit Rails(const NodeFacts& node);

  // The candidates that NCCL would choose for one of `gpus`: the nearest, and of those the fastest. With no GPU, the
  // fastest.
  Ports best(const std::vector<const PciDevice*>& gpus, const Ports& candidates) const;

  // False for the unused port or plane of a card, which is down on cards of its kind too.
  bool should_be_up(const RdmaPort& port) const;

  // The median rate of the active ports of its kind, in Gb/s; 0 if there is none.
  double usual_rate(const RdmaPort& port) const;

 private:
  struct Entry {
    const RdmaPort* port = nullptr;
    const PciDevice* device = nullptr;
    std::string card;
    std::string position;  // on that card
    std::string kind;
    bool kind_in_use = false;  // some port of its kind is active
    double usual_rate = 0;
  };

  const Entry& entry_of(const RdmaPort& port) const;
  static bool is_faster(const Entry& a, const Entry& b);
  static bool is_better(const PciDevice* gpu, const Entry& a, const Entry& b);

  std::vector<Entry> entries_;
};

// Whether a port that is down shows that someone meant it to be up. One that was never cabled does not.
bool was_set_up(const RdmaPort& port);

}  // namespace whichrank::checks
