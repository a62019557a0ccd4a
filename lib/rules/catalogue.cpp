#include "lib/rules/catalogue.h"

#include <algorithm>
#include <unordered_map>

#include "lib/rules/matcher.h"
#include "lib/rules/rule_file.h"

namespace whichrank::diagnosis {
namespace {

template <typename T>
const T* find_entry(const std::vector<T>& entries, std::string_view id) {
  const auto found = std::find_if(entries.begin(), entries.end(), [&](const T& entry) { return entry.id == id; });
  return found == entries.end() ? nullptr : &*found;
}

}  // namespace

struct Catalogue::Data {
  RuleFile entries;
  std::unordered_map<std::string_view, const Rule*> rules;
  std::unique_ptr<Matcher> matcher;
};

Result<Catalogue> Catalogue::load(const std::vector<RuleText>& extra) { return load(extra, built_in_rules()); }

Result<Catalogue> Catalogue::load(const std::vector<RuleText>& extra, std::vector<RuleText> built_in) {
  auto entries = read_rule_files(extra, std::move(built_in));
  if (!entries) return entries.error();
  auto data = std::make_shared<Data>();
  data->entries = std::move(*entries);
  for (const Rule& rule : data->entries.rules) data->rules[rule.id] = &rule;
  auto matcher = Matcher::compile(data->entries.rules);
  if (!matcher) return matcher.error();
  data->matcher = std::move(*matcher);
  return Catalogue(std::move(data));
}

const std::vector<Rule>& Catalogue::rules() const { return data_->entries.rules; }
const std::vector<ReasonEntry>& Catalogue::reasons() const { return data_->entries.reasons; }
const std::vector<CauseEntry>& Catalogue::causes() const { return data_->entries.causes; }

const Rule* Catalogue::rule(std::string_view id) const {
  const auto found = data_->rules.find(id);
  return found == data_->rules.end() ? nullptr : found->second;
}

const ReasonEntry* Catalogue::reason(std::string_view id) const { return find_entry(reasons(), id); }
const CauseEntry* Catalogue::cause(std::string_view id) const { return find_entry(causes(), id); }
const Matcher& Catalogue::matcher() const { return *data_->matcher; }

}  // namespace whichrank::diagnosis
