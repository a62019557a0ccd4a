#pragma once

#include <map>

#include "lib/fabric/link.h"

// From the tests between pairs of nodes to the smallest parts that explain their failures.
namespace whichrank::fabric {

// A link is slow below this share of what the fleet's best tenth reach, each as a share of its nominal rate.
inline constexpr double kSlowShare = 0.5;
// A fault is named only once so many tests have failed, and none has passed.
inline constexpr int kFailuresToName = 5;

struct Node {
  std::string name;
  std::string group;  // its switch, by a topology label
  std::vector<std::string> ports;
  std::vector<std::string> down_ports;
  bool is_busy = false;
  std::vector<Invitation> descriptions;          // of its ports; an agent of release 0.1.0 gives none
  std::map<std::string, std::string> own_names;  // by rail, where its port is not named as the rail is

  const std::string& port_on(const std::string& rail) const {
    return own_names.contains(rail) ? own_names.at(rail) : rail;
  }
};

// The tests between two nodes, on one rail.
struct Link {
  int a = 0;  // places among the nodes
  int b = 0;
  int tests = 0;
  bool is_rated = false;  // under load, so that its bandwidth means something
  Measurement best;
};

// By the rail's name; see assign_rails().
using Rails = std::map<std::string, std::vector<Link>>;

enum class Trouble { none, unreachable, drops_large, corrupts, slow, smaller_mtu, down };

struct Fault {
  enum class Part { port, node, link, group, rail, unclear };

  Part part = Part::port;
  Trouble trouble = Trouble::none;
  std::string group;
  std::vector<int> nodes;
  std::vector<std::string> ports;
  std::string figures;  // "3.1 Gb/s, where others reach 390"
};

struct Analysis {
  std::vector<Fault> faults;
  std::map<std::string, std::vector<const Link*>> doubtful;  // by rail: they failed, and too seldom to name anything
  double usual_efficiency = 0;
};

Analysis analyse(const std::vector<Node>& nodes, const Rails& rails);

Trouble trouble_of(const Link& link, double usual_efficiency);

}  // namespace whichrank::fabric
