#include "lib/fabric/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "lib/base/output.h"
#include "lib/base/text.h"

namespace whichrank::fabric {
namespace {

using Part = Fault::Part;

constexpr std::size_t kMostNodesWithLinks = 64;
constexpr std::size_t kMostRows = 32;
constexpr std::array kParts = {"port", "node", "link", "group", "rail", "unclear"};

struct Wording {
  const char* id;
  const char* symptom;
  const char* next;
};
constexpr std::array<Wording, 7> kTroubles{{
    {"none", "", ""},
    {"unreachable", "no RDMA write arrives",
     "Check the cable, the switch port, the route and any filter on UDP port 4791."},
    {"drops-large", "small writes arrive, and full packets do not",
     "Raise the MTU of the switch ports on the way to that of the hosts."},
    {"corrupts", "data arrives wrong", "Take it out of service, and replace the card or its firmware."},
    {"slow", "it is slow", "Look for errors and pauses in the ports' counters, a narrow PCIe link, or a rate limit."},
    {"smaller-mtu", "its MTU is smaller", "Give its network interface the same MTU as the others."},
    {"down", "it is down", "Check the cable and the switch port."},
}};

const Wording& wording_of(Trouble trouble) { return kTroubles.at(static_cast<std::size_t>(trouble)); }

std::string subject_of(const Fault& fault, const std::vector<std::string>& names) {
  const std::string ports = join(fault.ports, ", ");
  switch (fault.part) {
    case Part::port:
      return fmt::format("Port {} of {}", ports, names.front());
    case Part::node:
      return fmt::format("Node {}, on all of its ports", names.front());
    case Part::link:
      return fmt::format("The link between {} and {}, on {}", names.front(), names.back(), ports);
    case Part::group:
      return fmt::format("The way out of switch {}, with {}, on {}", fault.group, counted(names.size(), "node"), ports);
    case Part::rail:
      return fmt::format("The whole rail {}", ports);
    case Part::unclear:
      break;
  }
  return fmt::format("The tests cannot tell which part is at fault. Among {}, on {}", shorten(join(names, ", "), 200),
                     ports);
}

Json fault_json(Fault fault, const std::vector<Node>& nodes) {
  if (fault.part == Part::port || fault.part == Part::node) {
    for (std::string& port : fault.ports) port = nodes[fault.nodes.front()].port_on(port);
  }
  std::vector<std::string> names;
  names.reserve(fault.nodes.size());
  for (const int node : fault.nodes) names.push_back(nodes[node].name);
  const Wording& wording = wording_of(fault.trouble);
  Json json = Json::object();
  json["part"] = kParts.at(static_cast<std::size_t>(fault.part));
  json["trouble"] = wording.id;
  json["nodes"] = names;
  json["ports"] = fault.ports;
  json["group"] = fault.group;
  json["summary"] = fmt::format("{}: {}{}.", subject_of(fault, names), wording.symptom,
                                fault.figures.empty() ? "" : " (" + fault.figures + ")");
  json["next"] =
      fault.part == Part::unclear ? "Test them with more nodes, and label each node with its switch." : wording.next;
  return json;
}

// Each port's tests, with the best figures that it reached.
void add_ports(const Survey& survey, double usual_efficiency, Json& report) {
  struct Tally {
    int links = 0;
    int failed = 0;
    double gigabits = 0;
    double microseconds = 0;
  };
  const std::vector<Node>& nodes = survey.nodes();
  std::map<std::pair<int, std::string>, Tally> ports;
  for (int node = 0; node < std::ssize(nodes); ++node) {
    for (const std::string& port : nodes[node].ports) ports[{node, port}];
  }
  for (const auto& [rail, links] : survey.rails()) {
    for (const Link& link : links) {
      const Trouble trouble = trouble_of(link, usual_efficiency);
      const double gigabits = link.is_rated ? link.best.gigabits : 0;
      for (const int end : {link.a, link.b}) {
        Tally& tally = ports[{end, rail}];
        ++tally.links;
        tally.failed += trouble == Trouble::none ? 0 : 1;
        tally.gigabits = std::max(tally.gigabits, gigabits);
        if (link.best.microseconds > 0 && (tally.microseconds == 0 || link.best.microseconds < tally.microseconds))
          tally.microseconds = link.best.microseconds;
      }
      if (nodes.size() > kMostNodesWithLinks) continue;
      report["links"].push_back({{"nodes", Json::array({nodes[link.a].name, nodes[link.b].name})},
                                 {"port", rail},
                                 {"trouble", wording_of(trouble).id},
                                 {"gigabits", gigabits},
                                 {"microseconds", link.best.microseconds}});
    }
  }
  for (const auto& [port, tally] : ports) {
    report["ports"].push_back({{"node", nodes[port.first].name},
                               {"port", nodes[port.first].port_on(port.second)},
                               {"links", tally.links},
                               {"failed", tally.failed},
                               {"gigabits", tally.gigabits},
                               {"microseconds", tally.microseconds}});
  }
}

// What the survey itself left open.
void add_untested(const Survey& survey, const Analysis& analysis, const Json& ports, std::vector<Untested>& untested) {
  const auto add = [&](const std::set<int>& places, const std::string& summary, const std::string& next) {
    if (places.empty()) return;
    Untested& entry = untested.emplace_back(Untested{.summary = summary, .next = next});
    for (const int place : places) entry.nodes.push_back(survey.nodes()[place].name);
  };
  const std::set<int> without_result = survey.nodes_of_untested_links();
  add(without_result, "Some tests between them did not run; the notes say why.",
      "Run this again. If one node is in all of those tests, restart its agent.");

  std::set<int> in_doubt;
  for (const Link* link : std::views::values(analysis.doubtful) | std::views::join) in_doubt.insert({link->a, link->b});
  add(in_doubt,
      fmt::format("Links between them failed fewer than {} times, and could not be tested again.", kFailuresToName),
      "Run this again, and name only those nodes.");

  std::set<std::string> with_untested_port;
  for (const Json& port : ports) {
    if (json_int(port, {"links"}) == 0) with_untested_port.insert(json_string(port, {"node"}));
  }
  std::set<int> without_partner;
  for (int node = 0; node < std::ssize(survey.nodes()); ++node) {
    if (with_untested_port.contains(survey.nodes()[node].name) && !without_result.contains(node))
      without_partner.insert(node);
  }
  add(without_partner, "A port with 0 links met no port of the same rail on another node.",
      "Test it together with a node that has a port on that rail.");
}

std::string figure(const Json& json, std::string_view key) {
  const double value = json_amount(json, key);
  return value == 0 ? "-" : value >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

}  // namespace

Json report_of(const Survey& survey, std::vector<Untested> untested, const std::vector<std::string>& notes) {
  const Analysis analysis = analyse(survey.nodes(), survey.rails());
  Json report = {{"schema", 1},
                 {"nodes", survey.nodes().size()},
                 {"rounds", survey.rounds()},
                 {"faults", Json::array()},
                 {"ports", Json::array()},
                 {"links", Json::array()},
                 {"untested", Json::array()},
                 {"notes", notes}};
  for (const Fault& fault : analysis.faults) report["faults"].push_back(fault_json(fault, survey.nodes()));
  add_ports(survey, analysis.usual_efficiency, report);

  add_untested(survey, analysis, report["ports"], untested);
  for (const Untested& entry : untested)
    report["untested"].push_back({{"nodes", entry.nodes}, {"summary", entry.summary}, {"next", entry.next}});
  report["outcome"] = to_string(Outcome(report).word());
  return report;
}

std::string untested_text(const Json& entry) {
  std::vector<std::string> names;
  for (const Json& name : json_array(entry, {"nodes"})) names.push_back(json_string(name, {}));
  return printable(fmt::format("Not tested: {}. {}", shorten(join(names, ", "), 200), json_string(entry, {"summary"})));
}

std::string report_text(const Json& report) {
  const Json& faults = json_array(report, {"faults"});
  std::string text = fmt::format("{} in {}: {}.\n", counted(json_int(report, {"nodes"}), "node"),
                                 counted(json_int(report, {"rounds"}), "round"), Outcome(report).phrase());
  for (const Json& fault : faults) {
    text += fmt::format("\n{}\nNext: {}\n", printable(json_string(fault, {"summary"})),
                        printable(json_string(fault, {"next"})));
  }
  for (const Json& entry : json_array(report, {"untested"}))
    text += fmt::format("\n{}\nNext: {}\n", untested_text(entry), printable(json_string(entry, {"next"})));

  std::vector<const Json*> rows;
  std::size_t width = 0;
  for (const Json& port : json_array(report, {"ports"})) {
    rows.push_back(&port);
    width = std::max({width, json_string(port, {"node"}).size(), json_string(port, {"port"}).size()});
  }
  std::ranges::stable_sort(rows, std::greater(), [](const Json* port) { return json_int(*port, {"failed"}); });
  const auto row = [&](auto... cells) {
    text += fmt::format("{1:<{0}}{2:<{0}}{3:<8}{4:<8}{5:<10}{6}\n", width + 3, cells...);
  };
  if (!rows.empty()) {
    text += "\n";
    row("NODE", "PORT", "LINKS", "FAILED", "GBIT/S", "MICROSECONDS");
  }
  for (const Json* port : rows | std::views::take(kMostRows)) {
    row(printable(json_string(*port, {"node"})), printable(json_string(*port, {"port"})), json_int(*port, {"links"}),
        json_int(*port, {"failed"}), figure(*port, "gigabits"), figure(*port, "microseconds"));
  }
  if (rows.size() > kMostRows) text += fmt::format("and {} more ports\n", rows.size() - kMostRows);
  for (const Json& note : json_array(report, {"notes"})) text += "Note: " + printable(json_string(note, {})) + "\n";
  return text;
}

}  // namespace whichrank::fabric
