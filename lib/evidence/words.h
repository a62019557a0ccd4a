#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {

inline bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
inline bool is_alphanumeric(char c) { return is_letter(c) || is_digit(c); }

// Whether `word` is among the words of `list`, which spaces separate.
inline bool is_listed(std::string_view word, std::string_view list) {
  for (std::size_t at = 0; !word.empty() && (at = list.find(word, at)) != std::string_view::npos; ++at) {
    const std::size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

// The words of a name in lower case, without its digits: "X-Api-Key", "xApiKey" and "X_API_KEY_2" give the same.
inline std::vector<std::string> words_of_name(std::string_view name) {
  std::vector<std::string> words;
  char before = ' ';
  for (const char c : name) {
    if (is_letter(c) && (!is_letter(before) || (is_upper(c) && is_lower(before)))) words.emplace_back();
    if (is_letter(c)) words.back() += static_cast<char>(c | 0x20);
    before = c;
  }
  return words;
}

}  // namespace whichrank::diagnosis
