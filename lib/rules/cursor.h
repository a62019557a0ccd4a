#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace whichrank::diagnosis {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
inline bool is_letter(char c) { return is_lower(static_cast<char>(c | 0x20)); }
inline bool is_host_character(char c) { return is_letter(c) || is_digit(c) || c == '-' || c == '.' || c == '_'; }
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// Reads prefixes from left to right. They are met on every line, where a regular expression would cost too much.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }
  char peek() const { return rest_.empty() ? '\0' : rest_.front(); }

  bool skip(std::string_view expected) {
    if (!rest_.starts_with(expected)) return false;
    rest_.remove_prefix(expected.size());
    return true;
  }

  template <typename Test>
  std::string_view take_while(Test test) {
    std::size_t size = 0;
    while (size < rest_.size() && test(rest_[size])) ++size;
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  void skip_spaces() {
    take_while([](char c) { return c == ' '; });
  }

  // Up to nine digits.
  std::optional<int> number() {
    const std::string_view digits = take_while(is_digit);
    if (digits.empty() || digits.size() > 9) return std::nullopt;
    int value = 0;
    for (const char digit : digits) value = value * 10 + (digit - '0');
    return value;
  }

  std::optional<int> number_then(std::string_view expected) {
    const std::optional<int> value = number();
    return value && skip(expected) ? value : std::nullopt;
  }

 private:
  std::string_view rest_;
};

}  // namespace whichrank::diagnosis
