#include <fmt/core.h>
#include <strings.h>

#include <algorithm>

#include "cli/commands/commands.h"
#include "lib/base/text.h"
#include "lib/rules/rule.h"

namespace whichrank::cli {
namespace {

using diagnosis::Catalogue;
using diagnosis::CauseEntry;
using diagnosis::ReasonEntry;
using diagnosis::Rule;

constexpr std::size_t kWidth = 100;

std::string paragraph(std::string_view text, std::string_view indent = "") {
  std::string out;
  for (const std::string& line : wrap(printable(text), kWidth - indent.size())) out.append(indent).append(line) += '\n';
  return out;
}

std::string step(const std::string& pattern) { return printable(diagnosis::fill(pattern, {})); }

// The reason's own causes first, then those that only some of its rules have.
std::vector<std::string> causes_of(const Catalogue& catalogue, const ReasonEntry& reason) {
  std::vector<std::string> ids = reason.causes;
  for (const Rule& rule : catalogue.rules()) {
    for (const std::string& id : rule.causes) {
      if (rule.reason == reason.id && std::find(ids.begin(), ids.end(), id) == ids.end()) ids.push_back(id);
    }
  }
  return ids;
}

std::vector<std::string> reasons_of(const Catalogue& catalogue, const CauseEntry& cause) {
  std::vector<std::string> names;
  for (const ReasonEntry& reason : catalogue.reasons()) {
    const std::vector<std::string> ids = causes_of(catalogue, reason);
    if (std::find(ids.begin(), ids.end(), cause.id) != ids.end()) names.push_back(reason.id);
  }
  return names;
}

// What a reader would search a log for.
std::string sign_of(const Rule& rule) {
  if (!rule.text.empty()) return printable(trim(rule.text.front()));
  return rule.id.starts_with("pod-") ? "the pod's state" : "the lines around it";
}

std::string describe(const Catalogue& catalogue, const ReasonEntry& reason) {
  std::string out =
      fmt::format("{} (usual owner: {})\n{}", reason.id, to_string(reason.owner), paragraph(reason.meaning));
  const std::vector<std::string> causes = causes_of(catalogue, reason);
  if (!causes.empty()) out += "\nCauses\n";
  for (const std::string& id : causes) {
    const CauseEntry& cause = *catalogue.cause(id);
    out += fmt::format("  {}\n{}    {}\n", id, paragraph(cause.why, "    "), step(cause.next));
  }
  out += "\nRules\n";
  for (const Rule& rule : catalogue.rules()) {
    if (rule.reason == reason.id)
      out += fmt::format("  {:<28}{:<11}{}\n", rule.id, to_string(rule.role), sign_of(rule));
  }
  return out;
}

std::string describe(const Catalogue& catalogue, const CauseEntry& cause) {
  std::string out = fmt::format("{} (owner: {})\n{}\nNext: {}\n", cause.id, to_string(cause.owner),
                                paragraph(cause.why), step(cause.next));
  for (const auto& [setting, next] : cause.next_on) out += fmt::format("With {}: {}\n", setting, step(next));
  return out + "\n" + paragraph("It can lie behind: " + join(reasons_of(catalogue, cause), ", "));
}

std::string list(const Catalogue& catalogue) {
  std::vector<std::string> reasons;
  std::vector<std::string> causes;
  for (const ReasonEntry& reason : catalogue.reasons()) reasons.push_back(reason.id);
  for (const CauseEntry& cause : catalogue.causes()) causes.push_back(cause.id);
  return fmt::format("Reasons: what failed\n{}\nCauses: why\n{}", paragraph(join(reasons, ", "), "  "),
                     paragraph(join(causes, ", "), "  "));
}

std::string code_block(const std::string& text) { return "```text\n" + text + "\n```\n\n"; }

std::string links(const std::vector<std::string>& names) {
  std::vector<std::string> out;
  for (const std::string& name : names) {
    std::string anchor = name;
    std::transform(anchor.begin(), anchor.end(), anchor.begin(), [](unsigned char c) { return std::tolower(c); });
    out.push_back(fmt::format("[{}](#{})", name, anchor));
  }
  return join(out, ", ");
}

std::string reference_page(const Catalogue& catalogue) {
  std::string out =
      "# Reasons and causes\n\n"
      "A verdict's `reason` says what failed, and its `causes` say why. `whichrank explain NAME` prints one entry.\n"
      "`whichrank explain --markdown` writes this page from the [rules](rules.md).\n\n## Reasons\n\n";
  for (const ReasonEntry& reason : catalogue.reasons()) {
    out += fmt::format("### {}\n\n{}\n", reason.id,
                       paragraph(reason.meaning + " Usual owner: " + std::string(to_string(reason.owner)) + "."));
    if (const auto causes = causes_of(catalogue, reason); !causes.empty()) out += "Causes: " + links(causes) + ".\n\n";
    out += "| Rule | Role | One of its texts |\n|---|---|---|\n";
    for (const Rule& rule : catalogue.rules()) {
      const std::string sign = rule.text.empty() ? sign_of(rule) : "`` " + sign_of(rule) + " ``";
      if (rule.reason == reason.id) out += fmt::format("| {} | {} | {} |\n", rule.id, to_string(rule.role), sign);
    }
    out += "\n";
  }
  out += "## Causes\n\n";
  for (const CauseEntry& cause : catalogue.causes()) {
    out += fmt::format("### {}\n\n{}\n{}", cause.id,
                       paragraph(cause.why + " Owner: " + std::string(to_string(cause.owner)) + "."),
                       code_block(step(cause.next)));
    for (const auto& [setting, next] : cause.next_on)
      out += fmt::format("With `{}`:\n\n{}", setting, code_block(step(next)));
  }
  out.pop_back();
  return out;
}

Result<std::string> text_for(const Catalogue& catalogue, const ExplainOptions& options) {
  if (options.markdown) return reference_page(catalogue);
  if (options.name.empty()) return list(catalogue);
  std::vector<std::string> similar;
  const auto is_named = [&](const std::string& id) {
    if (strcasestr(id.c_str(), options.name.c_str()) != nullptr) similar.push_back(id);
    return strcasecmp(id.c_str(), options.name.c_str()) == 0;
  };
  for (const ReasonEntry& reason : catalogue.reasons()) {
    if (is_named(reason.id)) return describe(catalogue, reason);
  }
  for (const CauseEntry& cause : catalogue.causes()) {
    if (is_named(cause.id)) return describe(catalogue, cause);
  }
  if (is_named("None")) return std::string("None\nThe evidence shows no failure.\n");
  return Error{fmt::format("no reason or cause is named '{}'; {}", options.name,
                           similar.empty() ? "`whichrank explain` lists them" : "try " + join(similar, ", "))};
}

}  // namespace

Result<int> explain(const ExplainOptions& options) {
  const Result<Catalogue> catalogue = diagnosis::load_catalogue(options.rule_files);
  if (!catalogue) return catalogue.error();
  const Result<std::string> text = text_for(*catalogue, options);
  if (!text) return text.error();
  return print_and_exit(*text, kExitFine);
}

}  // namespace whichrank::cli
