#include "lib/checks/finding_builder.h"

#include <algorithm>

namespace whichrank::checks {
namespace {

// The job's fault comes before the node's, because no other node would cure it.
int gravity(const Problem& problem) {
  if (problem.status == Status::fail) return problem.fault == Fault::job ? 4 : 3;
  return problem.status == Status::warn ? 2 : 1;
}

void add_once(std::vector<std::string>& list, const std::string& text) {
  if (!text.empty() && std::ranges::count(list, text) == 0) list.push_back(text);
}

}  // namespace

Finding FindingBuilder::finish(std::string if_clean) const {
  constexpr std::size_t kMostInSummary = 3;
  constexpr std::size_t kMostInDetails = 64;
  Finding finding{.status = Status::pass, .summary = std::move(if_clean), .details = details};
  std::vector<Problem> problems = problems_;
  std::ranges::stable_sort(problems, std::greater<>(), gravity);

  std::vector<std::string> summaries;
  std::vector<std::string> steps;
  for (const Problem& problem : problems) {
    add_once(finding.confirms, problem.cause);
    if (problems.size() > 1 && finding.details["problems"].size() < kMostInDetails) {
      finding.details["problems"].push_back({{"status", to_string(problem.status)},
                                             {"summary", printable(problem.summary)},
                                             {"next", printable(problem.next)}});
    }
    if (problem.status != problems.front().status) continue;
    add_once(summaries, problem.summary);
    if (summaries.size() <= (problem.status == Status::unknown ? 1 : kMostInSummary)) add_once(steps, problem.next);
  }
  for (const std::string& cause : ruled_out_) {
    if (std::ranges::count(finding.confirms, cause) == 0) add_once(finding.rules_out, cause);
  }
  if (problems.empty()) return finding;

  if (const std::size_t all = summaries.size(); all > kMostInSummary) {
    summaries.resize(kMostInSummary);
    summaries.push_back(fmt::format("The JSON report has {} more.", all - kMostInSummary));
  }
  finding.status = problems.front().status;
  finding.fault = problems.front().fault;
  finding.summary = join(summaries, " ");
  finding.next = join(steps, "  Also: ");
  return finding;
}

Finding skipped(std::string why) { return {.status = Status::skip, .summary = std::move(why)}; }

std::string listed(const std::vector<std::string>& names, std::size_t most) {
  if (names.size() < 2) return join(names, "");
  const std::size_t shown = names.size() > most ? most - 1 : names.size() - 1;
  const std::string last = names.size() > most ? fmt::format("{} more", names.size() - shown) : names.back();
  return join({names.begin(), names.begin() + shown}, ", ") + " and " + last;
}

std::string setting(const PodFacts& pod, const std::string& name) {
  const auto found = pod.settings.find(name);
  return found == pod.settings.end() ? "" : found->second;
}

std::string unless_image_sets(std::string_view assignment) {
  return fmt::format(
      " This assumes that the image does not set {}; if it does, declare that in the pod annotation "
      "whichrank.dev/environment.",
      assignment);
}

std::string cordon(const Inputs& inputs) {
  if (!inputs.peers || inputs.peers->self.node.empty()) return "Keep jobs off this node";
  return "Run `kubectl cordon " + shell_word(inputs.peers->self.node) + "`";
}

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace whichrank::checks
