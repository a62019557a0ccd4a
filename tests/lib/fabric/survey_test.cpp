#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "lib/fabric/report.h"

namespace whichrank::fabric {
namespace {

using Part = Fault::Part;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

struct Planted {
  Part part = Part::port;
  Trouble trouble = Trouble::unreachable;
  int node = 0;
  int other = 0;  // of a link
  int rail = 0;
  bool whole_switch = false;  // of a group: not only its uplinks
};

// Bandwidth scatters by 8%. Besides, one test in a hundred is lost, and one is slowed by a neighbour.
class SimulatedFabric {
 public:
  static constexpr int kNodesOnSwitch = 32;

  SimulatedFabric(int size, int rails, std::vector<Planted> faults, unsigned seed = 1)
      : faults_(std::move(faults)), random_(seed) {
    std::vector<Node> nodes;
    for (int i = 0; i < size; ++i) {
      Node& node = nodes.emplace_back(
          Node{.name = fmt::format("n{:04}", i), .group = fmt::format("s{:03}", i / kNodesOnSwitch)});
      for (int rail = 0; rail < rails; ++rail) node.ports.push_back(std::to_string(rail));
    }
    Survey survey(std::move(nodes));
    for (auto tests = survey.next_round(); !tests.empty(); tests = survey.next_round()) {
      std::vector<bool> in_use(static_cast<std::size_t>(size) * rails);
      for (const Survey::Test& test : tests) {
        std::vector<Measurement> measured;
        for (const std::string& port : test.ports) {
          const int rail = port[0] - '0';
          for (const int end : {test.a, test.b}) {
            shares_a_port |= in_use[end * rails + rail];
            in_use[end * rails + rail] = true;
          }
          measured.push_back(measure(test.a, test.b, rail));
        }
        survey.add(test, measured, true);
      }
    }
    rounds = survey.rounds();
    for (const Fault& fault : analyse(survey.nodes(), survey.rails()).faults) {
      const bool is_local = fault.part == Part::port || fault.part == Part::node || fault.part == Part::link;
      found.insert(describe(fault.part, fault.trouble,
                            is_local              ? fault.nodes.front()
                            : fault.group.empty() ? 0
                                                  : std::stoi(fault.group.substr(1)) * kNodesOnSwitch,
                            fault.nodes.back(), fault.ports.size() > 1 ? -1 : fault.ports.front()[0] - '0'));
    }
    if (size <= Survey::kMostNodesInEveryPair) report = report_of(survey, {}, {});
  }

  static std::string describe(Part part, Trouble trouble, int node, int other, int rail) {
    return fmt::format("part {} trouble {} node {} other {} rail {}", static_cast<int>(part), static_cast<int>(trouble),
                       part == Part::group  ? node / kNodesOnSwitch
                       : part == Part::rail ? 0
                                            : node,
                       part == Part::link ? other : -1, part == Part::node ? -1 : rail);
  }

  std::set<std::string> planted() const {
    std::set<std::string> all;
    for (const Planted& fault : faults_)
      all.insert(describe(fault.part, fault.trouble, fault.node, fault.other, fault.rail));
    return all;
  }

  std::set<std::string> found;
  Json report;
  int rounds = 0;
  bool shares_a_port = false;

 private:
  static bool strikes(const Planted& fault, int a, int b, int rail) {
    const auto is_member = [&](int node) { return node / kNodesOnSwitch == fault.node / kNodesOnSwitch; };
    if (fault.part != Part::node && rail != fault.rail) return false;
    if (fault.part == Part::group)
      return fault.whole_switch ? is_member(a) || is_member(b) : is_member(a) != is_member(b);
    if (fault.part == Part::link) return a == fault.node && b == fault.other;
    return fault.part == Part::rail || a == fault.node || b == fault.node;
  }

  Measurement measure(int a, int b, int rail) {
    Measurement measured{.port = std::to_string(rail),
                         .result = Delivery::ok,
                         .gigabits = 370 * std::normal_distribution(1.0, 0.08)(random_),
                         .nominal_gigabits = 400};
    const auto accident = random_() % 100;
    if (accident == 0) measured.result = Delivery::unreachable;
    if (accident == 1) measured.gigabits /= 4;
    for (const Planted& fault : faults_) {
      if (!strikes(fault, a, b, rail)) continue;
      if (fault.trouble == Trouble::slow) measured.gigabits *= 0.3;
      if (fault.trouble == Trouble::unreachable) measured.result = Delivery::unreachable;
      if (fault.trouble == Trouble::drops_large) measured.result = Delivery::drops_large;
    }
    if (measured.failed()) measured.gigabits = 0;
    return measured;
  }

  std::vector<Planted> faults_;
  std::mt19937 random_;
};

// Each is under a switch of its own. A link is one that the survey tests: 8 million pairs do not fit in 24 rounds.
std::vector<Planted> random_faults(int count, int size, std::mt19937& random) {
  std::vector<Planted> faults;
  std::set<int> switches;
  while (std::ssize(faults) < count) {
    const int node = static_cast<int>(random() % size);
    const int other = node ^ (1 << random() % std::bit_width(size - 1U));
    const std::set<int> used{node / SimulatedFabric::kNodesOnSwitch, other / SimulatedFabric::kNodesOnSwitch};
    if (other >= size || other < node || std::ranges::any_of(used, [&](int group) { return switches.contains(group); }))
      continue;
    switches.insert(used.begin(), used.end());
    faults.push_back({std::array{Part::port, Part::node, Part::link, Part::group}.at(random() % 4),
                      std::array{Trouble::unreachable, Trouble::slow, Trouble::drops_large}.at(random() % 3), node,
                      other, static_cast<int>(random() % 8), random() % 2 == 0});
  }
  return faults;
}

TEST(Survey, FindsUpToFiveFaultsAmong4096NodesIn24Rounds) {
  int most_rounds = 0;
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    const SimulatedFabric fabric(4096, 8, random_faults(std::min<int>(static_cast<int>(seed), 5), 4096, random), seed);
    EXPECT_EQ(fabric.found, fabric.planted()) << "seed " << seed;
    EXPECT_FALSE(fabric.shares_a_port);
    most_rounds = std::max(most_rounds, fabric.rounds);
  }
  EXPECT_LE(most_rounds, 24);
  std::printf("at most %d rounds\n", most_rounds);
}

TEST(Survey, FindsAnyNodesPortInAFleetOfAnySize) {
  for (int size = 3; size <= 70; ++size) {
    for (const int node : {0, size / 2, size - 1}) {
      const SimulatedFabric fabric(size, 2, {{.node = node, .rail = 1}}, size);
      EXPECT_EQ(fabric.found, fabric.planted()) << size << " nodes";
      EXPECT_FALSE(fabric.shares_a_port);
    }
  }
}

TEST(Survey, TestsEveryPairOfASmallFleet) {
  for (const int size : {5, 6}) {
    for (int a = 0; a < size; ++a) {
      for (int b = a + 1; b < size; ++b) {
        const SimulatedFabric fabric(size, 1, {{.part = Part::link, .node = a, .other = b}});
        EXPECT_EQ(fabric.found, fabric.planted());
      }
    }
  }
}

TEST(Survey, NamesAWholeRail) {
  const SimulatedFabric fabric(6, 4, {{.part = Part::rail, .trouble = Trouble::slow, .rail = 2}});
  EXPECT_THAT(report_text(fabric.report), HasSubstr("1 fault.\n\nThe whole rail 2: it is slow ("));
}

TEST(Survey, SaysWhenItCannotTell) {
  const SimulatedFabric two_nodes(2, 1, {{.node = 1}});
  EXPECT_THAT(report_text(two_nodes.report), HasSubstr("cannot tell which part is at fault. Among n0000, n0001"));
  EXPECT_EQ(Outcome(two_nodes.report).exit_code(), 1);
  EXPECT_THAT(SimulatedFabric(64, 1, {{.part = Part::group}}).found, ElementsAre(HasSubstr("part 5")));
  EXPECT_THAT(SimulatedFabric(2, 1, {}).found, IsEmpty());
  EXPECT_EQ(Outcome(SimulatedFabric(1, 1, {}).report).exit_code(), 2);
}

// The report of a fabric whose links all work. The link that is tested as number `lost` never gives a result.
Json report_without(int lost, int size, const std::vector<Untested>& absent = {}) {
  std::vector<Node> nodes;
  nodes.reserve(size);
  for (int i = 0; i < size; ++i) nodes.push_back({.name = std::to_string(i), .ports = {"a", "b"}});
  Survey survey(std::move(nodes));
  std::tuple<int, int, std::string> lost_link;
  for (auto tests = survey.next_round(); !tests.empty(); tests = survey.next_round()) {
    for (const Survey::Test& test : tests) {
      std::vector<Measurement> measured;
      measured.reserve(test.ports.size());
      for (const std::string& port : test.ports) {
        const std::tuple link(test.a, test.b, port);
        if (lost-- == 0) lost_link = link;
        measured.push_back({.port = port, .result = link == lost_link ? Delivery::untested : Delivery::ok});
      }
      survey.add(test, measured, false);
    }
  }
  return report_of(survey, absent, {});
}

TEST(Outcome, IsUnknownIfAnyTestOrNodeIsMissing) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const int size = 2 + static_cast<int>(random() % 30);
    EXPECT_EQ(Outcome(report_without(-1, size)).exit_code(), 0);
    for (const Json& report : {report_without(static_cast<int>(random() % size), size),
                               report_without(-1, size, {{{"absent"}, "No agent runs there.", "Start it."}})}) {
      EXPECT_EQ(Outcome(report).exit_code(), 2);
      EXPECT_EQ(report["outcome"], "unknown");
      EXPECT_THAT(report_text(report), testing::ContainsRegex(": unknown, .*\nNot tested: [^\n]+\nNext: [A-Z]"));
    }
  }
}

TEST(Outcome, OfAReportOfTheFirstReleaseFollowsFromItsPortsAndNotes) {
  const auto word_of = [](const char* change) {
    Json report = *parse_json(R"({"schema": 1, "nodes": 2, "rounds": 1, "faults": [], "links": [], "notes": [],
      "ports": [{"node": "a", "port": "rxe0:1", "links": 1}, {"node": "b", "port": "rxe0:1", "links": 1}]})");
    report.merge_patch(*parse_json(change));
    EXPECT_THAT(report_text(report), HasSubstr("rxe0:1"));
    return to_string(Outcome(report).word());
  };
  EXPECT_EQ(word_of("{}"), "works");
  EXPECT_EQ(word_of(R"({"notes": [
    "Nodes that run GPU pods got the light test, which measures no bandwidth; see --force."]})"),
            "works");
  EXPECT_EQ(word_of(R"({"notes": ["No agent runs on c."]})"), "unknown");
  EXPECT_EQ(word_of(R"({"ports": [{"port": "rxe0:1", "links": 1}, {"port": "rxe1:1", "links": 0}]})"), "unknown");
  EXPECT_EQ(word_of(R"({"faults": [{"summary": "It is down."}]})"), "faulty");
}

}  // namespace
}  // namespace whichrank::fabric
