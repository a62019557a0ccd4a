#include "lib/rules/rule.h"

#include <algorithm>

namespace whichrank::diagnosis {
namespace {

bool is_name(std::string_view text) {
  return !text.empty() &&
         std::all_of(text.begin(), text.end(), [](char c) { return c == '_' || (c >= 'a' && c <= 'z'); });
}

// False if a name had neither a value nor a fallback.
bool append_filled(std::string_view pattern, const Fields& values, std::string& out) {
  bool complete = true;
  for (std::size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    const std::size_t close = pattern.find('}', open);
    const std::string_view inside = pattern.substr(open + 1, close - open - 1);
    const std::string_view name = inside.substr(0, inside.find('|'));
    if (close == std::string_view::npos || !is_name(name)) {
      out += pattern.substr(0, open + 1);
      pattern.remove_prefix(open + 1);
      continue;
    }
    out += pattern.substr(0, open);
    if (const auto value = values.find(std::string(name)); value != values.end() && !value->second.empty()) {
      out += value->second;
    } else if (name.size() < inside.size()) {
      out += inside.substr(name.size() + 1);
    } else {
      complete = false;
    }
    pattern.remove_prefix(close + 1);
  }
  out += pattern;
  return complete;
}

}  // namespace

std::string fill(std::string_view pattern, const Fields& values) {
  std::string out;
  for (std::size_t open = 0; (open = pattern.find("<<")) != std::string_view::npos;) {
    const std::size_t close = pattern.find(">>", open);
    if (close == std::string_view::npos) break;
    append_filled(pattern.substr(0, open), values, out);
    if (std::string part; append_filled(pattern.substr(open + 2, close - open - 2), values, part)) out += part;
    pattern.remove_prefix(close + 2);
  }
  append_filled(pattern, values, out);
  return out;
}

}  // namespace whichrank::diagnosis
