#pragma once

#include <set>

#include "lib/fabric/faults.h"

namespace whichrank::fabric {

// Chooses which pairs of nodes to test, round by round. It does no I/O.
//
// A small fleet is tested in every pair. In a larger one, round r pairs the nodes whose places differ in bit r, so
// each node meets neighbours near and far. Further rounds repeat the failures that are still in doubt.
class Survey {
 public:
  static constexpr int kMostNodesInEveryPair = 12;
  static constexpr int kMostRepeatRounds = 12;

  struct Test {
    int a = 0;
    int b = 0;
    std::vector<std::string> ports;  // by the names of their rails
  };

  explicit Survey(std::vector<Node> nodes);

  // Tests that share no port, and so may run at once. Empty when the survey is over.
  std::vector<Test> next_round();
  // The test's ports, by the names that its two nodes have for them.
  std::vector<PortPair> pairs_of(const Test& test) const;
  void add(const Test& test, const std::vector<Measurement>& measurements, bool under_load);

  const std::vector<Node>& nodes() const { return nodes_; }
  const Rails& rails() const { return rails_; }
  // The nodes of the links that were to be tested, and have no result.
  std::set<int> nodes_of_untested_links() const;
  int rounds() const { return rounds_; }
  int planned_rounds() const { return planned_rounds_; }

 private:
  std::vector<std::pair<int, int>> planned_pairs(int round) const;
  std::vector<Test> repeats() const;

  std::vector<Node> nodes_;
  int planned_rounds_ = 0;
  int rounds_ = 0;
  Rails rails_;
  std::map<std::string, std::map<std::pair<int, int>, std::size_t>> places_;  // in rails_
  std::set<std::tuple<int, int, std::string>> planned_links_;                 // two nodes and a rail
};

}  // namespace whichrank::fabric
