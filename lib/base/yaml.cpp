#include "lib/base/yaml.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "lib/base/text.h"

namespace whichrank {
namespace {

// yaml-cpp does not take a lone carriage return for a line's end, so a comment would swallow the file.
std::string with_plain_line_ends(std::string text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
  }
  return text;
}

// By the lines, because yaml-cpp's LoadAll never returns from some malformed texts.
void refuse_second_document(const std::string& text) {
  std::istringstream lines(text);
  YAML::Mark mark;
  bool begun = false;
  bool ended = false;
  for (std::string line; std::getline(lines, line); ++mark.line) {
    const std::string_view content = trim(line);
    if (line.starts_with("---") || line.starts_with("...")) {
      ended = begun;
    } else if (!content.empty() && !content.starts_with('#') && !content.starts_with('%') &&
               !line.starts_with("\xEF\xBB\xBF")) {
      if (ended) throw YAML::Exception(mark, "a second YAML document, which would be ignored");
      begun = true;
    }
  }
}

}  // namespace

Result<> read_yaml(const std::string& text, const std::string& source,
                   const std::function<void(const YAML::Node&)>& read) {
  try {
    const std::string lines = with_plain_line_ends(text);
    refuse_second_document(lines);
    read(YAML::Load(lines));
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

}  // namespace whichrank
