#include "lib/evidence/decode/file_head.h"

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::diagnosis {

bool has_holes(std::string_view head) {
  constexpr std::ptrdiff_t kBytesPerZero = 512;
  if (head.find('\0') == std::string_view::npos) return false;
  return std::count(head.begin(), head.end(), '\0') * kBytesPerZero > std::ssize(head);
}

bool is_binary(std::string_view head) {
  constexpr std::size_t kSample = 4096;
  constexpr std::ptrdiff_t kBytesPerControl = 20;
  head = head.substr(0, kSample);
  const auto is_control = [](char c) { return c > 0 && c < ' ' && (c < '\a' || c > '\r') && c != '\x1b'; };
  return head.starts_with(
             "\x7f"
             "ELF") ||
         std::count_if(head.begin(), head.end(), is_control) * kBytesPerControl > std::ssize(head);
}

bool is_markup(std::string_view head) {
  head = trim(head);
  return head.starts_with("<?xml") || head.starts_with("<!DOCTYPE") || head.starts_with("<!doctype") ||
         head.starts_with("<html");
}

bool is_recording_head(std::string_view head) {
  head = trim(head);
  return head.starts_with(R"({"whichrank_recording":)") || head.starts_with(R"({"begin":{"memory":)") ||
         head.starts_with(R"({"now":[)");
}

}  // namespace whichrank::diagnosis
