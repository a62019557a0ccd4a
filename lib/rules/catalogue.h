#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"

namespace whichrank::diagnosis {

struct RuleText {
  std::string name;  // for error messages
  std::string yaml;
};

struct Rule;
struct ReasonEntry;
struct CauseEntry;
class Matcher;

// The rules, reasons and causes. Immutable, cheap to copy, and safe to share between threads.
class Catalogue {
 public:
  // The built-in rules, after those of `extra`. An extra entry with a built-in id replaces that entry.
  static Result<Catalogue> load(const std::vector<RuleText>& extra = {});
  static Result<Catalogue> load(const std::vector<RuleText>& extra, std::vector<RuleText> built_in);

  const std::vector<Rule>& rules() const;
  const std::vector<ReasonEntry>& reasons() const;
  const std::vector<CauseEntry>& causes() const;

  // Null if there is none.
  const Rule* rule(std::string_view id) const;
  const ReasonEntry* reason(std::string_view id) const;
  const CauseEntry* cause(std::string_view id) const;

  const Matcher& matcher() const;

 private:
  struct Data;
  explicit Catalogue(std::shared_ptr<const Data> data) : data_(std::move(data)) {}
  std::shared_ptr<const Data> data_;
};

}  // namespace whichrank::diagnosis
