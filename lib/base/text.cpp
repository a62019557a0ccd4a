#include "lib/base/text.h"

#include <utf8.h>

#include <algorithm>
#include <cctype>
#include <charconv>

namespace whichrank {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xFEFF;
}

// The length of the colour or cursor sequence that `text` starts with.
std::size_t csi_length(std::string_view text) {
  std::size_t end = 2;
  while (end < text.size() && text[end] >= 0x20 && text[end] < 0x40) ++end;
  const bool has_final_byte = end < text.size() && static_cast<unsigned char>(text[end]) < 0x80;
  return has_final_byte ? end + 1 : end;
}

std::size_t character_start(std::string_view text, std::size_t at) {
  while (at > 0 && is_continuation(text[at])) --at;
  return at;
}

}  // namespace

std::string printable(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; })) return std::string(text);
  const std::string valid = utf8::replace_invalid(text, U'?');
  text = valid;
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    if (text.starts_with("\x1b[")) {
      text.remove_prefix(csi_length(text));
      continue;
    }
    const char* next = text.data();
    const char32_t code = utf8::unchecked::next(next);
    const auto length = static_cast<std::size_t>(next - text.data());
    if (code == '\t' || code == '\n' || code == '\r') {
      out += ' ';
    } else if (!is_control(code)) {
      out += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return out;
}

std::string shorten(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string(text);
  const std::string_view mark = limit >= 3 ? "..." : "";
  return std::string(text.substr(0, character_start(text, limit - mark.size()))).append(mark);
}

std::vector<std::string> wrap(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  for (const std::string& paragraph : split(text, '\n')) {
    std::string_view rest = paragraph;
    while (rest.size() > width) {
      std::size_t end = rest.rfind(' ', width);
      if (end == std::string_view::npos) end = std::max<std::size_t>(character_start(rest, width), 1);
      lines.emplace_back(trim(rest.substr(0, end)));
      rest = trim(rest.substr(end));
    }
    if (!rest.empty()) lines.emplace_back(rest);
  }
  return lines;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("@%+=:,./-_").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::string upper_first(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

std::string lower_first(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(text[0])));
  return text;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (const std::string_view piece = trim(text.substr(0, end)); !piece.empty()) pieces.emplace_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string joined;
  for (std::size_t i = 0; i < pieces.size(); ++i) joined.append(i == 0 ? "" : separator).append(pieces[i]);
  return joined;
}

std::optional<std::int64_t> parse_int(std::string_view text, int base) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  return hash;
}

}  // namespace whichrank
