#include "lib/fabric/faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>

namespace whichrank::fabric {
namespace {

using Part = Fault::Part;
using Links = std::vector<const Link*>;

constexpr double kBestTenth = 0.9;
constexpr std::size_t kMostNamedLinks = 8;  // of one rail; more have a common cause that no label shows

double efficiency_of(const Measurement& measured) {
  return measured.gigabits / std::max(measured.nominal_gigabits, 1.0);
}

double usual_efficiency(const Rails& rails) {
  std::vector<double> all;
  for (const std::vector<Link>& links : std::views::values(rails)) {
    for (const Link& link : links) {
      if (link.is_rated && link.best.result == Delivery::ok) all.push_back(efficiency_of(link.best));
    }
  }
  if (all.empty()) return 0;
  const auto place = all.begin() + static_cast<long>(kBestTenth * static_cast<double>(all.size()));
  std::nth_element(all.begin(), place, all.end());
  return *place;
}

// Explains one rail's failures by its largest parts first, since a dead switch also looks like dead ports.
class RailAnalysis {
 public:
  RailAnalysis(const std::vector<Node>& nodes, const std::string& rail, const std::vector<Link>& links,
               Analysis& analysis)
      : nodes_(nodes),
        rail_(rail),
        links_(links),
        analysis_(analysis),
        works_(nodes.size()),
        leaves_group_(nodes.size()) {
    for (const Link& link : links) {
      if (trouble_of(link, analysis.usual_efficiency) != Trouble::none) {
        failed_.push_back(&link);
        continue;
      }
      for (const int end : {link.a, link.b}) {
        works_[end] = true;
        if (crosses(link)) leaves_group_[end] = true;
        if (crosses(link)) open_groups_.insert(nodes[end].group);
      }
    }
  }

  void run(bool another_rail_works) {
    if (failed_.size() == links_.size())
      name(another_rail_works && links_.size() > 1 ? Part::rail : Part::unclear, failed_, ends_of(failed_));
    name_groups();
    name_ports();
    name_links();
    name_settings();
  }

 private:
  bool crosses(const Link& link) const { return nodes_[link.a].group != nodes_[link.b].group; }

  static std::vector<int> ends_of(const Links& links) {
    std::set<int> ends;
    for (const Link* link : links) ends.insert({link->a, link->b});
    return {ends.begin(), ends.end()};
  }

  void name(Part part, Links evidence, std::vector<int> nodes, const std::string& group = "") {
    std::ranges::sort(evidence);
    std::erase_if(failed_, [&](const Link* link) { return std::ranges::binary_search(evidence, link); });
    std::map<Trouble, int> failures;
    int total = 0;
    double fastest = 0;
    for (const Link* link : evidence) {
      failures[trouble_of(*link, analysis_.usual_efficiency)] += link->tests;
      total += link->tests;
      fastest = std::max(fastest, link->best.gigabits);
    }
    if (total < kFailuresToName) {
      for (const Link* link : evidence) analysis_.doubtful[rail_].push_back(link);
      return;
    }
    const Trouble trouble =
        std::ranges::max_element(failures, {}, [](const auto& entry) { return entry.second; })->first;
    const double usual = analysis_.usual_efficiency * std::max(evidence.front()->best.nominal_gigabits, 1.0);
    analysis_.faults.push_back(
        {part,
         trouble,
         group,
         std::move(nodes),
         {rail_},
         trouble == Trouble::slow ? fmt::format("{:.3g} Gb/s, where others reach {:.3g}", fastest, usual) : ""});
  }

  // No test that leaves the group passes, from two or more of its nodes.
  void name_groups() {
    std::map<std::string, std::set<int>> closed;
    for (const Link* link : failed_) {
      for (const int end : {link->a, link->b}) {
        const std::string& group = nodes_[end].group;
        if (crosses(*link) && !group.empty() && !open_groups_.contains(group)) closed[group].insert(end);
      }
    }
    for (const auto& [group, members] : closed) {
      Links evidence;
      bool others_work = false;
      const bool is_dead = std::ranges::none_of(members, [&](int member) { return works_[member]; });
      for (const Link* link : failed_) {
        const bool has_a = nodes_[link->a].group == group;
        if ((!has_a && nodes_[link->b].group != group) || (!crosses(*link) && !is_dead)) continue;
        evidence.push_back(link);
        const int other = has_a ? link->b : link->a;
        others_work |= is_dead ? works_[other] : leaves_group_[other];
      }
      if (members.size() < 2 || evidence.empty() || (!others_work && !open_groups_.empty())) continue;
      // Of two groups that cannot reach each other, either may be at fault.
      const bool other_is_dead = !is_dead && std::ranges::none_of(evidence, [&](const Link* link) {
        return works_[link->a] && works_[link->b];
      });
      if (others_work) name(Part::group, evidence, {members.begin(), members.end()}, group);
      if (!others_work && !other_is_dead) name(Part::unclear, evidence, ends_of(evidence));
    }
  }

  // No test of the port passes, with two or more partners that work.
  void name_ports() {
    std::map<int, Links> by_port;
    for (const Link* link : failed_) {
      for (const int end : {link->a, link->b}) {
        if (!works_[end]) by_port[end].push_back(link);
      }
    }
    for (const auto& [node, evidence] : by_port) {
      const auto partner_works = [&](const Link* link) { return works_[link->a] || works_[link->b]; };
      if (std::ranges::count_if(evidence, partner_works) >= 2) name(Part::port, evidence, {node});
    }
  }

  void name_links() {
    Links certain;
    for (const Link* link : failed_)
      (link->tests < kFailuresToName ? analysis_.doubtful[rail_] : certain).push_back(link);
    if (certain.size() > kMostNamedLinks) return name(Part::unclear, certain, ends_of(certain));
    for (const Link* link : certain)
      name(works_[link->a] && works_[link->b] ? Part::link : Part::unclear, {link}, {link->a, link->b});
  }

  void name_settings() {
    std::map<int, int> mtu_of;
    for (const Link& link : links_) {
      if (link.best.mtu > 0) mtu_of[link.a] = link.best.mtu;
      if (link.best.peer_mtu > 0) mtu_of[link.b] = link.best.peer_mtu;
    }
    std::map<int, int, std::greater<>> votes;
    for (const int mtu : std::views::values(mtu_of)) ++votes[mtu];
    if (votes.empty()) return;
    const int usual = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
    for (const auto& [node, mtu] : mtu_of) {
      if (mtu >= usual) continue;
      analysis_.faults.push_back(
          {Part::port, Trouble::smaller_mtu, "", {node}, {rail_}, fmt::format("{}, where others have {}", mtu, usual)});
    }
  }

  const std::vector<Node>& nodes_;
  const std::string& rail_;
  const std::vector<Link>& links_;
  Analysis& analysis_;
  Links failed_;  // and not yet explained
  std::vector<bool> works_;
  std::vector<bool> leaves_group_;
  std::set<std::string> open_groups_;
};

// A port that is down on most nodes was never meant to be up.
void name_down_ports(const std::vector<Node>& nodes, std::vector<Fault>& faults) {
  std::map<std::string, std::size_t> active;
  for (const Node& node : nodes) {
    for (const std::string& port : node.ports) ++active[port];
  }
  for (int node = 0; node < std::ssize(nodes); ++node) {
    for (const std::string& port : nodes[node].down_ports) {
      if (2 * active[port] >= nodes.size()) faults.push_back({Part::port, Trouble::down, "", {node}, {port}});
    }
  }
}

std::vector<Fault> merge_rails(const std::vector<Node>& nodes, const std::vector<Fault>& faults) {
  std::map<std::tuple<Part, Trouble, std::vector<int>, std::string>, Fault> alike;
  for (const Fault& fault : faults) {
    const auto [entry, is_new] = alike.try_emplace(
        {fault.part, fault.trouble, fault.group.empty() ? fault.nodes : std::vector<int>(), fault.group}, fault);
    if (!is_new) entry->second.ports.push_back(fault.ports.front());
  }
  std::vector<Fault> merged;
  for (Fault& fault : std::views::values(alike)) {
    const Node& node = nodes[fault.nodes.front()];
    const std::size_t all = node.ports.size() + (fault.trouble == Trouble::down ? fault.ports.size() : 0);
    if (fault.part == Part::port && fault.ports.size() > 1 && fault.ports.size() == all) fault.part = Part::node;
    merged.push_back(std::move(fault));
  }
  return merged;
}

}  // namespace

Trouble trouble_of(const Link& link, double usual_efficiency) {
  if (link.best.result == Delivery::unreachable) return Trouble::unreachable;
  if (link.best.result == Delivery::drops_large) return Trouble::drops_large;
  if (link.best.result == Delivery::corrupts) return Trouble::corrupts;
  return link.is_rated && efficiency_of(link.best) < kSlowShare * usual_efficiency ? Trouble::slow : Trouble::none;
}

Analysis analyse(const std::vector<Node>& nodes, const Rails& rails) {
  Analysis analysis{.usual_efficiency = usual_efficiency(rails)};
  const bool any_works = std::ranges::any_of(std::views::values(rails) | std::views::join, [&](const Link& link) {
    return trouble_of(link, analysis.usual_efficiency) == Trouble::none;
  });
  for (const auto& [rail, links] : rails) RailAnalysis(nodes, rail, links, analysis).run(any_works);
  name_down_ports(nodes, analysis.faults);
  analysis.faults = merge_rails(nodes, analysis.faults);
  return analysis;
}

}  // namespace whichrank::fabric
