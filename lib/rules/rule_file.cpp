#include "lib/rules/rule_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "lib/base/text.h"
#include "lib/base/yaml.h"
#include "lib/rules/matcher.h"

namespace whichrank::diagnosis {
namespace {

// In the order of their enumerations.
constexpr std::string_view kRoles[] = {"cause", "follow-on", "warning", "harmless", "context"};
constexpr std::string_view kBlames[] = {"none", "self", "alone", "peer", "named", "named-in-group"};
constexpr std::string_view kFacts[] = {"none",           "frame",
                                       "exception",      "ignored",
                                       "chained",        "waiting-code",
                                       "worker-row",     "worker-exit",
                                       "worker-stopped", "start",
                                       "communicator",   "interface",
                                       "transport",      "preflight",
                                       "success",        "progress-report",
                                       "dump-request",   "traceback",
                                       "stack",          "retraction",
                                       "echo",           "launcher-summary",
                                       "ready",          "served",
                                       "done",           "not-finite",
                                       "setting",        "end",
                                       "launch"};
constexpr std::string_view kTraits[] = {"vague",   "signal",     "removal",  "needs-failure", "one-process",
                                        "stop",    "final",      "parting",  "last-words",    "traps",
                                        "trapped", "not-finite", "any-level"};

constexpr std::size_t kMaxFileSize = 1 << 20;
constexpr std::size_t kShortestText = 4;
constexpr std::size_t kLongestText = 200;

// A cause, a reason or a rule.
class Entry : public YamlMapping {
 public:
  using YamlMapping::YamlMapping;

  std::string id() {
    std::string id = required("id");
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
    if (id.size() > 63 || !std::all_of(id.begin(), id.end(), is_plain) || id.front() == '-' || id.back() == '-') {
      fail("an id is at most 63 letters, digits and inner hyphens");
    }
    return id;
  }

  Owner owner(Owner fallback) { return choice("owner", kOwnerNames, fallback); }

  int weight(int fallback) {
    const auto weight = parse_int(text("weight", std::to_string(fallback)));
    if (!weight || *weight < kLeastWeight || *weight > kMostWeight) fail("'weight' must be a number from 1 to 100");
    return static_cast<int>(*weight);
  }
};

template <typename T>
const T* find_id(const std::vector<T>& entries, const std::string& id) {
  const auto found = std::find_if(entries.begin(), entries.end(), [&](const T& entry) { return entry.id == id; });
  return found == entries.end() ? nullptr : &*found;
}

Fields read_pairs(Entry& entry, const std::string& key) {
  Fields pairs;
  if (const auto node = entry.take(key)) {
    if (!node->IsMap()) reject(*node, fmt::format("'{}' must be keys and values", key));
    for (const auto& pair : *node) pairs[pair.first.Scalar()] = pair.second.Scalar();
  }
  return pairs;
}

CauseEntry read_cause(Entry& entry) {
  CauseEntry cause{.id = entry.id(),
                   .owner = entry.owner(Owner::unknown),
                   .why = entry.required("why"),
                   .next = entry.required("next"),
                   .next_on = read_pairs(entry, "next-on"),
                   .unfit_on = entry.list("unfit-on"),
                   .at_start = entry.flag("at-start")};
  if (entry.has("next-on-efa")) cause.next_on["efa"] = entry.text("next-on-efa");
  return cause;
}

void check_causes(const Entry& entry, const std::vector<std::string>& ids, const RuleFile& known) {
  for (const std::string& id : ids) {
    if (find_id(known.causes, id) == nullptr) entry.fail(fmt::format("no cause is named '{}'", id));
  }
}

ReasonEntry read_reason(Entry& entry, const RuleFile& known) {
  ReasonEntry reason{entry.id(),
                     entry.required("meaning"),
                     entry.owner(Owner::unknown),
                     entry.weight(kRootWeight),
                     entry.choice("blame", kBlames, Blame::none),
                     entry.text("says", "failed"),
                     entry.list("causes"),
                     entry.text("next"),
                     entry.flag("communication"),
                     read_pairs(entry, "next-on")};
  if (reason.id == "None") entry.fail("'None' is kept for jobs that did not fail");
  check_causes(entry, reason.causes, known);
  return reason;
}

std::vector<Trait> read_traits(Entry& entry) {
  std::vector<Trait> traits;
  for (const std::string& name : entry.list("traits")) {
    const auto* const found = std::find(std::begin(kTraits), std::end(kTraits), name);
    if (found == std::end(kTraits)) entry.fail(fmt::format("no trait is named '{}'", name));
    traits.push_back(static_cast<Trait>(found - std::begin(kTraits)));
  }
  return traits;
}

void read_failure(Entry& entry, const RuleFile& known, Rule& rule) {
  rule.reason = entry.required("reason");
  const ReasonEntry* reason = find_id(known.reasons, rule.reason);
  if (reason == nullptr) entry.fail(fmt::format("no reason is named '{}'", rule.reason));
  const bool follows = rule.role == Role::follow_on;
  rule.weight = entry.weight(follows && reason->weight > kWaitingWeight ? kFollowOnWeight : reason->weight);
  rule.blame = entry.choice("blame", kBlames, rule.role == Role::cause ? reason->blame : Blame::none);
  rule.fatal = entry.flag("fatal");
  rule.waited = entry.flag("waited");
  rule.owner = entry.owner(reason->owner);
  rule.subject = entry.text("subject");
  rule.says = entry.text("says", reason->says);
  rule.confirms = entry.text("confirms");
  rule.causes = entry.list("causes", rule.confirms.empty() ? reason->causes : std::vector<std::string>{});
  if (!rule.confirms.empty()) rule.causes.insert(rule.causes.begin(), rule.confirms);
  rule.next = entry.text("next");
  rule.in_own_code = entry.text("in-own-code");
  rule.while_waiting = entry.text("while-waiting");
}

Rule read_rule(Entry& entry, const RuleFile& known, bool built_in) {
  Rule rule{.id = entry.id(),
            .role = entry.choice("role", kRoles, Role::cause),
            .fact = entry.choice("fact", kFacts, Fact::none),
            .follows = entry.choice("follows", kFacts, Fact::none),
            .text = entry.list("text"),
            .regex = entry.list("regex"),
            .unless = entry.text("unless"),
            .capture = entry.list("capture"),
            .fields = read_pairs(entry, "fields")};
  if (rule.fails() || (rule.role == Role::warning && entry.has("reason"))) {
    read_failure(entry, known, rule);
  } else if (rule.role == Role::warning) {
    rule.says = entry.text("says");
    rule.causes = entry.list("causes");
  }
  rule.traits = read_traits(entry);
  rule.source = entry.list("source");
  rule.examples = entry.list("examples");
  check_causes(entry, rule.causes, known);
  for (const std::string& text : rule.text) {
    if (text.size() < kShortestText || text.size() > kLongestText) entry.fail("'text' must be 4 to 200 bytes long");
    if (text.find('\n') < text.size() - 1) entry.fail("'text' must be on one line");
  }
  entry.finish();
  if (built_in) return rule;  // tests check these, which saves every run from compiling all of them
  if (rule.text.empty()) entry.fail("'text' is missing");
  if (const auto checked = check_rule(rule); !checked) entry.fail(checked.error().message);
  return rule;
}

struct Document {
  std::string name;
  bool built_in = false;
  std::map<std::string, YAML::Node> sections;
};

void read_sections(const std::string& yaml, Document& document) {
  // The check for a second document parses the text once more, which every run would pay for the built-in rules.
  const YAML::Node root = document.built_in ? YAML::Load(yaml) : load_document(yaml);
  if (root.IsNull()) return;
  Entry entry(root);
  for (const char* name : {"causes", "reasons", "rules"}) {
    const auto section = entry.take(name);
    if (!section || section->IsNull()) continue;
    if (!section->IsSequence()) reject(*section, fmt::format("'{}' must be a list", name));
    document.sections.emplace(name, *section);
  }
  entry.finish();
}

// The first entry with an id stands, so the user's replace the built-in ones.
template <typename T>
void read_section(const Document& document, const char* name, std::vector<T>& entries, const auto& read) {
  const auto section = document.sections.find(name);
  if (section == document.sections.end()) return;
  std::set<std::string> ids;
  for (const YAML::Node& node : section->second) {
    Entry entry(node);
    T value = read(entry);
    entry.finish();
    if (!ids.insert(value.id).second) entry.fail(fmt::format("the id '{}' is used twice", value.id));
    if (find_id(entries, value.id) == nullptr) entries.push_back(std::move(value));
  }
}

}  // namespace

std::string_view to_string(Role role) { return kRoles[static_cast<int>(role)]; }

Result<RuleFile> read_rule_files(const std::vector<RuleText>& extra, std::vector<RuleText> built_in) {
  std::vector<RuleText> texts = extra;
  for (RuleText& text : built_in) texts.push_back(std::move(text));
  std::vector<Document> documents;
  RuleFile all;
  for (const RuleText& text : texts) {
    if (text.yaml.size() > kMaxFileSize) return Error{printable(text.name) + " is larger than 1 MiB"};
    documents.push_back({.name = text.name, .built_in = documents.size() >= extra.size()});
    const Result<> read = catch_yaml_errors(text.name, [&] { read_sections(text.yaml, documents.back()); });
    if (!read) return read.error();
  }
  // Rules name reasons, and both name causes, of any file.
  const std::function<void(const Document&)> steps[] = {
      [&](const Document& document) { read_section(document, "causes", all.causes, read_cause); },
      [&](const Document& document) {
        read_section(document, "reasons", all.reasons, [&](Entry& entry) { return read_reason(entry, all); });
      },
      [&](const Document& document) {
        read_section(document, "rules", all.rules,
                     [&](Entry& entry) { return read_rule(entry, all, document.built_in); });
      }};
  for (const auto& step : steps) {
    for (const Document& document : documents) {
      const Result<> read = catch_yaml_errors(document.name, [&] { step(document); });
      if (!read) return read.error();
    }
  }
  return all;
}

}  // namespace whichrank::diagnosis
