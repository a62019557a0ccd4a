#include "lib/rules/rule_file.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "lib/base/text.h"
#include "lib/rules/matcher.h"

namespace whichrank::diagnosis {
namespace {

using Names = std::span<const std::string_view>;

// In the order of their enumerations.
constexpr std::string_view kRoles[] = {"cause", "follow-on", "warning", "harmless", "context"};
constexpr std::string_view kBlames[] = {"none", "self", "alone", "peer", "named", "named-in-group"};
constexpr std::string_view kFacts[] = {
    "none",       "frame",       "exception",      "ignored",         "chained",      "waiting-code",
    "worker-row", "worker-exit", "worker-stopped", "start",           "communicator", "interface",
    "transport",  "preflight",   "success",        "progress-report", "dump-request"};
constexpr std::string_view kBooleans[] = {"false", "true"};

constexpr std::size_t kMaxFileSize = 1 << 20;
constexpr std::size_t kShortestText = 4;
constexpr std::size_t kLongestText = 200;
constexpr int kFollowOnWeight = 20;

[[noreturn]] void refuse(const YAML::Node& node, const std::string& message) {
  throw YAML::Exception(node.Mark(), message);
}

// One mapping, whose every key must be asked for.
class Entry {
 public:
  explicit Entry(const YAML::Node& node) : node_(node) {
    if (!node.IsMap()) refuse(node, "expected keys and values");
    for (const auto& pair : node) {
      if (!unread_.emplace(pair.first.Scalar(), pair.second).second) {
        refuse(pair.first, fmt::format("'{}' is given twice", pair.first.Scalar()));
      }
    }
  }

  bool has(const std::string& key) const { return unread_.contains(key); }

  std::optional<YAML::Node> take(const std::string& key) {
    auto item = unread_.extract(key);
    return item ? std::optional(item.mapped()) : std::nullopt;
  }

  std::string text(const std::string& key, const std::string& fallback = "") {
    const auto node = take(key);
    return node ? scalar(*node, key) : fallback;
  }

  std::string required(const std::string& key) {
    std::string value = text(key);
    if (value.empty()) fail(fmt::format("'{}' is missing", key));
    return value;
  }

  std::string id() {
    std::string id = required("id");
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
    if (id.size() > 63 || !std::all_of(id.begin(), id.end(), is_plain) || id.front() == '-' || id.back() == '-') {
      fail("an id is at most 63 letters, digits and inner hyphens");
    }
    return id;
  }

  // A single value counts as a list of one.
  std::vector<std::string> list(const std::string& key, const std::vector<std::string>& fallback = {}) {
    const auto node = take(key);
    if (!node) return fallback;
    if (!node->IsSequence()) return {scalar(*node, key)};
    std::vector<std::string> items;
    for (const YAML::Node& item : *node) items.push_back(scalar(item, key));
    return items;
  }

  template <typename T>
  T choice(const std::string& key, Names names, T fallback) {
    const auto node = take(key);
    if (!node) return fallback;
    const auto found = std::find(names.begin(), names.end(), scalar(*node, key));
    if (found == names.end()) {
      refuse(*node, fmt::format("'{}' must be one of: {}", key, join({names.begin(), names.end()}, ", ")));
    }
    return static_cast<T>(found - names.begin());
  }

  Owner owner(Owner fallback) { return choice("owner", kOwnerNames, fallback); }

  int weight(int fallback) {
    const auto weight = parse_int(text("weight", std::to_string(fallback)));
    if (!weight || *weight < 1 || *weight > 100) fail("'weight' must be a number from 1 to 100");
    return static_cast<int>(*weight);
  }

  void finish() const {
    for (const auto& pair : node_) {
      if (unread_.contains(pair.first.Scalar())) {
        refuse(pair.first, fmt::format("unknown key '{}'", pair.first.Scalar()));
      }
    }
  }

  [[noreturn]] void fail(const std::string& message) const { refuse(node_, message); }

 private:
  static std::string scalar(const YAML::Node& node, const std::string& key) {
    if (!node.IsScalar()) refuse(node, fmt::format("'{}' must be text", key));
    return node.Scalar();
  }

  YAML::Node node_;
  std::map<std::string, YAML::Node> unread_;
};

template <typename T>
const T* find_id(const std::vector<T>& entries, const std::string& id) {
  const auto found = std::find_if(entries.begin(), entries.end(), [&](const T& entry) { return entry.id == id; });
  return found == entries.end() ? nullptr : &*found;
}

CauseEntry read_cause(Entry& entry) {
  return {entry.id(),
          entry.owner(Owner::unknown),
          entry.required("why"),
          entry.required("next"),
          entry.text("next-on-efa"),
          entry.choice("at-start", kBooleans, false)};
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
                     entry.choice("communication", kBooleans, false)};
  if (reason.id == "None") entry.fail("'None' is kept for jobs that did not fail");
  check_causes(entry, reason.causes, known);
  return reason;
}

void read_failure(Entry& entry, const RuleFile& known, Rule& rule) {
  rule.reason = entry.required("reason");
  const ReasonEntry* reason = find_id(known.reasons, rule.reason);
  if (reason == nullptr) entry.fail(fmt::format("no reason is named '{}'", rule.reason));
  const bool follows = rule.role == Role::follow_on;
  rule.weight = entry.weight(follows && reason->weight > kWaitingWeight ? kFollowOnWeight : reason->weight);
  rule.blame = entry.choice("blame", kBlames, rule.role == Role::cause ? reason->blame : Blame::none);
  rule.fatal = entry.choice("fatal", kBooleans, false);
  rule.waited = entry.choice("waited", kBooleans, false);
  rule.owner = entry.owner(reason->owner);
  rule.says = entry.text("says", reason->says);
  rule.confirms = entry.text("confirms");
  rule.causes = entry.list("causes", rule.confirms.empty() ? reason->causes : std::vector<std::string>{});
  if (!rule.confirms.empty()) rule.causes.insert(rule.causes.begin(), rule.confirms);
  rule.next = entry.text("next");
}

Rule read_rule(Entry& entry, const RuleFile& known, bool built_in) {
  Rule rule{.id = entry.id(),
            .role = entry.choice("role", kRoles, Role::cause),
            .fact = entry.choice("fact", kFacts, Fact::none),
            .text = entry.list("text"),
            .regex = entry.list("regex"),
            .unless = entry.text("unless"),
            .capture = entry.list("capture")};
  if (const auto fields = entry.take("fields")) {
    if (!fields->IsMap()) refuse(*fields, "'fields' must be keys and values");
    for (const auto& pair : *fields) rule.fields[pair.first.Scalar()] = pair.second.Scalar();
  }
  if (rule.fails() || (rule.role == Role::warning && entry.has("reason"))) {
    read_failure(entry, known, rule);
  } else if (rule.role == Role::warning) {
    rule.says = entry.text("says");
    rule.causes = entry.list("causes");
  }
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
  const YAML::Node root = YAML::Load(yaml);
  if (root.IsNull()) return;
  Entry entry(root);
  for (const char* name : {"causes", "reasons", "rules"}) {
    const auto section = entry.take(name);
    if (!section || section->IsNull()) continue;
    if (!section->IsSequence()) refuse(*section, fmt::format("'{}' must be a list", name));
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

Result<RuleFile> read_rule_files(const std::vector<RuleText>& extra) {
  std::vector<RuleText> texts = extra;
  for (RuleText& text : built_in_rules()) texts.push_back(std::move(text));
  std::vector<Document> documents;
  RuleFile all;
  std::string reading;
  try {
    for (const RuleText& text : texts) {
      reading = text.name;
      if (text.yaml.size() > kMaxFileSize) return Error{printable(text.name) + " is larger than 1 MiB"};
      documents.push_back({text.name, documents.size() >= extra.size()});
      read_sections(text.yaml, documents.back());
    }
    const auto each_document = [&](const char* section, auto& entries, const auto& read) {
      for (const Document& document : documents) {
        reading = document.name;
        read_section(document, section, entries, [&](Entry& entry) { return read(entry, document.built_in); });
      }
    };
    each_document("causes", all.causes, [&](Entry& entry, bool) { return read_cause(entry); });
    each_document("reasons", all.reasons, [&](Entry& entry, bool) { return read_reason(entry, all); });
    each_document("rules", all.rules, [&](Entry& entry, bool built_in) { return read_rule(entry, all, built_in); });
  } catch (const YAML::Exception& error) {
    return Error{printable(fmt::format("{}:{}: {}", reading, std::max(error.mark.line, 0) + 1, error.msg))};
  }
  return all;
}

}  // namespace whichrank::diagnosis
