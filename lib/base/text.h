#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace whichrank {

// One line of valid UTF-8 that cannot steer a terminal: no escape sequences, control or bidi characters.
std::string printable(std::string_view text);

// At most `limit` bytes, cut between characters and ending in "..." if anything was dropped.
std::string shorten(std::string_view text, std::size_t limit);

// Breaks each line at spaces into lines of at most `width` bytes.
std::vector<std::string> wrap(std::string_view text, std::size_t width);

// One word that a POSIX shell reads back as `text`.
std::string shell_word(std::string_view text);

std::string lower_first(std::string text);
std::string upper_first(std::string text);

std::string_view trim(std::string_view text);

// The pieces between separators, trimmed, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

// The whole of `text` as a number.
std::optional<std::int64_t> parse_int(std::string_view text, int base = 10);

// FNV-1a: the same in every release and on every machine, so it may go into stored names.
std::uint64_t stable_hash(std::string_view text);

}  // namespace whichrank
