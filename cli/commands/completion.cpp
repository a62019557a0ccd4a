#include "cli/commands/completion.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "cli/cluster/namespaces.h"
#include "cli/commands/commands.h"
#include "lib/base/text.h"
#include "lib/jobs/job.h"
#include "lib/jobs/kinds.h"
#include "lib/rules/rule.h"

namespace whichrank::cli {
namespace {

constexpr int kOrFiles = 0;  // if no candidate fits
constexpr int kNoSpace = 2;
constexpr int kNoFiles = 4;

struct Offer {
  std::vector<std::string> candidates;
  int directive = kNoFiles;
};

// What the words before the last have said.
struct Line {
  std::string command;
  std::string awaited;  // a flag that has yet to get its value
  Kubectl kubectl{.patience = 3s};

  void set(const std::string& flag, const std::string& value) {
    if (flag == "-n" || flag == "--namespace") kubectl.kube_namespace = value;
    if (flag == "--context") kubectl.context = value;
    if (flag == "--kubeconfig") kubectl.kubeconfig = value;
  }
};

std::string type_of(const Grammar& grammar, const std::string& command, const std::string& flag) {
  const auto& flags = grammar.at(command);
  return flags.contains(flag) ? flags.at(flag) : "";
}

Line read_line(const Grammar& grammar, std::span<const std::string> words) {
  Line line;
  for (const std::string& word : words) {
    if (word == "=") continue;  // bash splits --flag=value in three
    if (!line.awaited.empty()) {
      line.set(std::exchange(line.awaited, ""), word);
    } else if (const std::size_t equals = word.find('='); word.starts_with('-') && equals != std::string::npos) {
      line.set(word.substr(0, equals), word.substr(equals + 1));
    } else if (word.starts_with('-') && !type_of(grammar, line.command, word).empty()) {
      line.awaited = word;
    } else if (line.command.empty() && grammar.contains(word)) {
      line.command = word;
    }
  }
  return line;
}

std::vector<std::string> names_of(const Kubectl& kubectl, std::string_view resource, const std::string& prefix) {
  std::vector<std::string> names =
      split(kubectl.text({"get", std::string(resource), "--output=name"}).value_or(""), '\n');
  for (std::string& name : names) name = prefix + name.substr(name.find('/') + 1);
  return names;
}

// For a kind that is only a mark on its pods.
std::vector<std::string> names_on_pods(const Kubectl& kubectl, const jobs::Kind& kind, const std::string& prefix) {
  const std::string selector(kind.label.empty() ? kind.selector : kind.label);
  std::set<std::string> names;
  for (const Json& pod : kubectl.list({"pods", "--selector=" + selector}).value_or(Json::array())) {
    if (const jobs::JobRef job = jobs::job_ref_of(pod); job.kind == kind.kind) names.insert(prefix + job.name);
  }
  return {names.begin(), names.end()};
}

Offer offer_jobs(const Kubectl& kubectl, const std::string& typed, int directive) {
  if (const std::size_t slash = typed.find('/'); slash != std::string::npos) {
    const std::string prefix = typed.substr(0, slash + 1);
    const auto job = jobs::parse_job_name(prefix + "x");
    if (!job) return {{}, directive};
    const jobs::Kind& kind = *job->kind;
    return {kind.resource.empty() ? names_on_pods(kubectl, kind, prefix) : names_of(kubectl, kind.resource, prefix),
            directive};
  }
  if (typed.empty() && directive == kOrFiles) return {{}, kOrFiles};
  Offer offer{{}, directive | kNoSpace};
  for (const jobs::Kind& kind : jobs::all_kinds()) offer.candidates.push_back(std::string(kind.word) + "/");
  return offer;
}

Offer offer_explanations() {
  Offer offer;
  if (const auto catalogue = diagnosis::load_catalogue({})) {
    for (const auto& reason : catalogue->reasons()) offer.candidates.push_back(reason.id);
    for (const auto& cause : catalogue->causes()) offer.candidates.push_back(cause.id);
  }
  return offer;
}

Offer offer_values(const std::string& type, const Kubectl& kubectl, const std::string& typed) {
  if (const std::size_t open = type.find('{'); open != std::string::npos) {
    return {split(type.substr(open + 1, type.find('}') - open - 1), ',')};
  }
  if (type == "FILE") return {{}, kOrFiles};
  if (type == "NAMESPACE") return {visible_namespaces(kubectl)};
  if (type == "CONTEXT") return {split(kubectl.text({"config", "get-contexts", "--output=name"}).value_or(""), '\n')};
  if (type == "KIND/NAME") return offer_jobs(kubectl, typed, kNoFiles);
  if (type == "PATH|KIND/NAME") return offer_jobs(kubectl, typed, kOrFiles);
  if (type == "REASON|CAUSE") return offer_explanations();
  return {};
}

template <typename Map>
Offer offer_keys(const Map& map) {
  Offer offer;
  for (const auto& [key, value] : map) offer.candidates.push_back(key);
  return offer;
}

}  // namespace

Result<int> completion(const std::string& shell) {
  return print_and_exit(shell == "bash"  ? kBashCompletion
                        : shell == "zsh" ? kZshCompletion
                                         : kFishCompletion,
                        kExitFine);
}

Result<int> complete(const Grammar& grammar, const std::vector<std::string>& words) {
  std::string typed = words.empty() || words.back() == "=" ? "" : words.back();
  Line line = read_line(grammar, std::span(words).first(words.empty() ? 0 : words.size() - 1));
  if (const std::size_t equals = typed.find('='); typed.starts_with("--") && equals != std::string::npos) {
    line.awaited = typed.substr(0, equals);
    typed.erase(0, equals + 1);
  }
  const bool wants_value = !line.awaited.empty() || (!typed.starts_with('-') && !line.command.empty());
  Offer offer = wants_value ? offer_values(type_of(grammar, line.command, line.awaited), line.kubectl, typed)
                : typed.starts_with('-') ? offer_keys(grammar.at(line.command))
                                         : offer_keys(grammar);
  // A shell puts a candidate on the command line as it is.
  std::erase_if(offer.candidates, [&](const std::string& candidate) {
    return candidate.empty() || !candidate.starts_with(typed) || shell_word(candidate) != candidate;
  });
  std::string text;
  for (const std::string& candidate : offer.candidates) text += candidate + "\n";
  const int directive = offer.candidates.empty() ? offer.directive & ~kNoSpace : offer.directive;
  return print_and_exit(text + fmt::format(":{}\n", directive), kExitFine);
}

}  // namespace whichrank::cli
