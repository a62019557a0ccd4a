// Tells a secret's value from the words of a message about it.

#include <algorithm>

#include "lib/evidence/secrets/secrets.h"
#include "lib/evidence/words.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::string_view kComplaints =
    "authentication cannot command denied empty error expected expired failed field forbidden incorrect invalid "
    "malformed mismatch missing must no not parameter permission rejected required revoked unable unauthorized unbound "
    "undefined unknown unset";
constexpr std::string_view kJoiningWords = "and at but for from in is on to was with";
constexpr std::size_t kLongestPlainWord = 14;

// "expired" or "Expired".
bool is_plain_word(std::string_view word) {
  return !word.empty() && word.size() <= kLongestPlainWord && is_letter(word[0]) &&
         std::ranges::all_of(word.substr(1), is_lower);
}

// "botocore.errorfactory.NoSuchKey" or "InvalidToken", but not "AccountKey".
bool is_exception_name(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  const std::vector<std::string> words = words_of_name(last);
  return words.size() > 1 && is_upper(last[0]) && std::ranges::any_of(last, is_lower) &&
         (last.size() < name.size() || is_listed(words[0], kComplaints) || words[0] == "bad");
}

}  // namespace

bool is_message_about(std::string_view name, std::string_view text) {
  Cursor cursor(text);
  const std::string_view word = cursor.take_while(is_letter);
  if (!cursor.skip(".") && !cursor.skip(",")) cursor.skip(";");
  const bool goes_on = cursor.skip(" ");
  if (!is_plain_word(word) || (!goes_on && !cursor.rest().empty())) return false;
  if (is_listed(words_of_name(word)[0], kComplaints) || is_exception_name(name)) return true;
  // Only a password is made of words.
  return goes_on && !names_a_password(name) && is_listed(words_of_name(word)[0], "a an the this your");
}

bool looks_like_value_of(std::string_view name, std::string_view word) {
  constexpr std::size_t kShortestLoosePassword = 6;
  constexpr std::size_t kShortestLooseKey = 8;
  constexpr std::ptrdiff_t kDigitsOfRandomKey = 5;  // "hf-token-v2" is the name of a Kubernetes Secret
  const std::ptrdiff_t digits = std::ranges::count_if(word, is_digit);
  if (digits == 0 || std::ranges::none_of(word, is_letter) || contains("/-$<(['\"", word.substr(0, 1)) ||
      word.starts_with("0x") || contains(word, "://") || contains(word.substr(0, word.find_last_not_of('=')), "="))
    return false;
  if (names_a_password(name) && !name.ends_with("pass")) return word.size() >= kShortestLoosePassword;
  return word.size() >= kShortestLooseKey && (std::ranges::any_of(word, is_upper) || digits >= kDigitsOfRandomKey);
}

std::string_view whole_passphrase(std::string_view text, std::string_view first) {
  const bool is_of_words = std::ranges::all_of(first, is_letter);
  std::size_t size = first.size();
  for (Cursor cursor(text.substr(size)); cursor.skip(" ");) {
    const std::string_view word = cursor.take_while([](char c) { return c > ' ' && !contains(",;'\")}|", {&c, 1}); });
    const bool is_next_field = word.empty() || word.find_first_of("=:(") != std::string_view::npos || word[0] == '-';
    if (is_next_field || (!is_of_words && is_listed(word, kJoiningWords))) break;
    size = word.data() + word.size() - text.data();
  }
  return text.substr(0, size);
}

}  // namespace whichrank::diagnosis
