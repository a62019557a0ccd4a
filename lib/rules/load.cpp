#include "lib/rules/load.h"

#include "lib/base/file.h"

namespace whichrank::diagnosis {

Result<Catalogue> load_catalogue(const std::vector<std::string>& rule_files, const std::vector<RuleText>& more) {
  std::vector<RuleText> texts;
  for (const std::string& path : rule_files) {
    Result<std::string> yaml = read_file(path);
    if (!yaml) return yaml.error();
    texts.push_back({.name = path, .yaml = *std::move(yaml)});
  }
  texts.insert(texts.end(), more.begin(), more.end());
  return Catalogue::load(texts);
}

}  // namespace whichrank::diagnosis
