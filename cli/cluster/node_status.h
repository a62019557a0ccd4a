#pragma once

#include <set>

#include "lib/base/clock.h"
#include "lib/base/json.h"

namespace whichrank::cli {

// A Lease that is older than this has no leader. It is many renewals, with room for a clock that is off.
inline constexpr Seconds kStaleLeaseAge = 90s;

// Why something is not known.
struct Gap {
  std::string missing;  // a sentence
  std::optional<WallTime> since;
};

// The operator writes a node's health only when it changes. So what a Node says holds only while its agent runs and an
// operator leads.
struct Watchers {
  std::optional<Gap> gap = Gap{"Nothing is known of the operator."};  // what leaves every node unknown
  std::set<std::string> nodes_with_agent;                             // a ready one
  std::set<std::string> outdated_nodes;                               // as the leader lists them on its Lease

  bool is_outdated(const std::string& node) const;
};

std::set<std::string> nodes_with_ready_agent(const Json& pods);

// From the lists of whichrank's own Leases and pods.
Watchers watchers_of(const Result<Json>& leases, const Result<Json>& pods, WallTime now);

// One word for a node, with what it rests on. Only node_status_of() can give any but `unknown`.
class NodeStatus {
 public:
  enum class Word { unknown, healthy, suspect, faulty, not_ready };

  NodeStatus() = default;

  Word word() const { return word_; }
  // What is wrong, what is missing, or what showed it to be healthy.
  const std::string& reason() const { return reason_; }
  // Since when it is ill, or has not been heard.
  std::optional<WallTime> since() const { return since_; }
  bool is_ill() const { return word_ != Word::unknown && word_ != Word::healthy; }

 private:
  friend NodeStatus node_status_of(const Json& node, const Watchers& watchers);
  NodeStatus(Word word, std::string reason, std::optional<WallTime> since)
      : word_(word), reason_(std::move(reason)), since_(since) {}

  Word word_ = Word::unknown;
  std::string reason_ = "Its Node object was not seen.";
  std::optional<WallTime> since_;
};

NodeStatus node_status_of(const Json& node, const Watchers& watchers);

// "not-ready"
std::string_view to_string(NodeStatus::Word word);

// The hardware that the node has had or advertises, and cannot give to a job now, as a sentence; or "".
std::string lacking_hardware(const Json& node);

// The message of the node's fault, if its agent vouches for it; else "".
std::string confirmed_fault(const Json& node);

}  // namespace whichrank::cli
