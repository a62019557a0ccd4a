#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "lib/base/output.h"
#include "lib/base/text.h"
#include "lib/checks/checks.h"

namespace whichrank::checks {

// One thing that a check saw to be wrong, or could not see.
struct Problem {
  Status status = Status::warn;
  std::string summary;
  std::string next;
  std::string cause;  // the diagnosis cause that it confirms
  Fault fault = Fault::node;
};

// Gathers a check's problems into one finding, which speaks of the gravest.
class FindingBuilder {
 public:
  void add(Problem problem) { problems_.push_back(std::move(problem)); }
  bool empty() const { return problems_.empty(); }

  // Holds whatever the status, unless a problem confirms that cause.
  void rule_out(std::string cause) { ruled_out_.push_back(std::move(cause)); }

  // With no problem it is a pass, which says `if_clean`.
  Finding finish(std::string if_clean) const;

  Json details = Json::object();

 private:
  std::vector<Problem> problems_;
  std::vector<std::string> ruled_out_;
};

Finding skipped(std::string why);

// "a, b and c", or "a, b, c and 5 more".
std::string listed(const std::vector<std::string>& names, std::size_t most = 4);

// The variable's value, or "" if it is unset.
std::string setting(const PodFacts& pod, const std::string& name);

// The sentence for a failure that rests on `assignment` being absent.
std::string unless_image_sets(std::string_view assignment);

// The words that keep new jobs off this node.
std::string cordon(const Inputs& inputs);

double median(std::vector<double> values);

}  // namespace whichrank::checks
