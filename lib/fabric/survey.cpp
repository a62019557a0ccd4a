#include "lib/fabric/survey.h"

#include <algorithm>
#include <bit>
#include <set>

#include "lib/fabric/pairing.h"

namespace whichrank::fabric {
namespace {

// Data that arrived wrong is never outweighed by a test that passed.
bool is_better(const Measurement& later, const Measurement& best) {
  if (later.result == Delivery::corrupts || best.result == Delivery::corrupts)
    return later.result == Delivery::corrupts;
  return std::pair(!later.failed(), later.gigabits) > std::pair(!best.failed(), best.gigabits);
}

}  // namespace

Survey::Survey(std::vector<Node> nodes) : nodes_(std::move(nodes)) {
  std::ranges::sort(nodes_, {}, [](const Node& node) { return std::tie(node.group, node.name); });
  assign_rails(nodes_);
  const std::size_t size = nodes_.size();
  if (size > 1)
    planned_rounds_ = static_cast<int>(size <= kMostNodesInEveryPair ? size - 1 + size % 2 : std::bit_width(size - 1));
}

std::vector<std::pair<int, int>> Survey::planned_pairs(int round) const {
  const int size = static_cast<int>(nodes_.size());
  std::vector<std::pair<int, int>> pairs;
  if (size <= kMostNodesInEveryPair) {
    // A round-robin tournament: places that add up to the round meet, and the one left over meets the last.
    for (int a = 0; a < planned_rounds_; ++a) {
      const int b = (round + planned_rounds_ - a) % planned_rounds_;
      if (a < b) pairs.emplace_back(a, b);
      if (a == b && planned_rounds_ < size) pairs.emplace_back(a, size - 1);
    }
    return pairs;
  }
  std::vector<int> left_over;
  for (int a = 0; a < size; ++a) {
    const int b = a ^ (1 << round);
    if (b >= size) left_over.push_back(a);
    if (a < b && b < size) pairs.emplace_back(a, b);
  }
  // The last nodes would have too few partners to be judged, so they take one from a pair that has enough.
  if (left_over.size() % 2 == 1 && left_over.back() >= 1 << (planned_rounds_ - 1)) {
    std::pair<int, int>& taken = pairs[static_cast<std::size_t>(round) % (pairs.size() / 2)];
    taken.second = left_over.back();
    left_over.pop_back();
  }
  for (std::size_t i = 0; i < left_over.size() / 2; ++i)
    pairs.emplace_back(left_over[i], left_over[i + left_over.size() / 2]);
  return pairs;
}

std::vector<Survey::Test> Survey::repeats() const {
  std::map<std::pair<int, int>, std::vector<std::string>> ports;
  for (auto& [rail, links] : analyse(nodes_, rails_).doubtful) {
    std::ranges::stable_sort(links, std::greater(), &Link::tests);
    std::set<int> taken;
    for (const Link* link : links) {
      if (taken.contains(link->a) || taken.contains(link->b)) continue;
      taken.insert({link->a, link->b});
      ports[{link->a, link->b}].push_back(rail);
    }
  }
  std::vector<Test> tests;
  tests.reserve(ports.size());
  for (auto& [pair, names] : ports) tests.push_back({pair.first, pair.second, std::move(names)});
  return tests;
}

std::vector<Survey::Test> Survey::next_round() {
  std::vector<Test> tests;
  while (tests.empty() && rounds_ < planned_rounds_) {
    for (const auto& [a, b] : planned_pairs(rounds_++)) {
      Test test{a, b};
      for (const std::string& port : nodes_[a].ports) {
        if (std::ranges::count(nodes_[b].ports, port) > 0) test.ports.push_back(port);
      }
      for (const std::string& rail : test.ports) planned_links_.emplace(a, b, rail);
      if (!test.ports.empty()) tests.push_back(std::move(test));
    }
  }
  if (!tests.empty() || rounds_ >= planned_rounds_ + kMostRepeatRounds) return tests;
  tests = repeats();
  if (!tests.empty()) ++rounds_;
  return tests;
}

std::vector<PortPair> Survey::pairs_of(const Test& test) const {
  std::vector<PortPair> pairs;
  pairs.reserve(test.ports.size());
  for (const std::string& rail : test.ports)
    pairs.push_back({nodes_[test.a].port_on(rail), nodes_[test.b].port_on(rail)});
  return pairs;
}

std::set<int> Survey::nodes_of_untested_links() const {
  std::set<int> nodes;
  for (const auto& [a, b, rail] : planned_links_) {
    if (!places_.contains(rail) || !places_.at(rail).contains({a, b})) nodes.insert({a, b});
  }
  return nodes;
}

void Survey::add(const Test& test, const std::vector<Measurement>& measurements, bool under_load) {
  for (const std::string& rail : test.ports) {
    const Measurement* found = find_port(measurements, nodes_[test.a].port_on(rail));
    if (found == nullptr || found->result == Delivery::untested) continue;
    const Measurement& measured = *found;
    std::vector<Link>& links = rails_[rail];
    const auto [place, is_new] = places_[rail].try_emplace({test.a, test.b}, links.size());
    if (is_new) links.push_back({.a = test.a, .b = test.b, .is_rated = under_load, .best = measured});
    Link& link = links[place->second];
    ++link.tests;
    if (is_better(measured, link.best)) link.best = measured;
  }
}

}  // namespace whichrank::fabric
