#include "preflight/yaml.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/model/text.h"

namespace whichrank::preflight {

Result<> read_yaml(const std::string& text, const std::string& source,
                   const std::function<void(const YAML::Node&)>& read) {
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(text);
    if (documents.size() > 1 && !documents[1].IsNull())
      reject(documents[1], "a second YAML document, which would be ignored");
    read(documents.empty() ? YAML::Node() : documents.front());
    return {};
  } catch (const YAML::Exception& error) {
    return Error{fmt::format("{}:{}: {}", source, std::max(error.mark.line, 0) + 1, error.msg)};
  }
}

void reject(const YAML::Node& node, const std::string& why) { throw YAML::Exception(node.Mark(), why); }

void for_each_key(const YAML::Node& node, const std::string& what, const std::vector<std::string>& keys,
                  const std::function<void(const std::string&, const YAML::Node&)>& visit) {
  if (node.IsNull()) return;
  if (!node.IsMap()) reject(node, fmt::format("{} must be a mapping, with keys from: {}", what, join(keys, ", ")));
  std::set<std::string> seen;
  for (const auto& entry : node) {
    const std::string key = shorten(entry.first.Scalar(), 64);
    if (std::ranges::count(keys, key) == 0) {
      reject(entry.first, fmt::format("unknown key '{}' in {}; there are: {}", key, what, join(keys, ", ")));
    }
    if (!seen.insert(key).second) reject(entry.first, fmt::format("key '{}' is repeated", key));
    visit(key, entry.second);
  }
}

std::string text_of(const YAML::Node& value, const std::string& key) {
  if (!value.IsScalar() && !value.IsNull()) reject(value, key + " must be a single value");
  return printable(value.Scalar());
}

std::string choice_of(const YAML::Node& value, const std::string& key, const std::vector<std::string>& choices) {
  std::string text = text_of(value, key);
  if (std::ranges::count(choices, text) == 0) {
    reject(value, fmt::format("{} is '{}', but must be one of: {}", key, shorten(text, 64), join(choices, ", ")));
  }
  return text;
}

}  // namespace whichrank::preflight
