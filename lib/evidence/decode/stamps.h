#pragma once

#include <optional>
#include <string_view>

#include "lib/base/clock.h"

namespace whichrank::diagnosis {

inline constexpr std::size_t kUsualStamp = 30;  // nanoseconds in UTC, as the kubelet writes

// The size of the RFC 3339 time that `text` starts with, or 0.
std::size_t stamp_size(std::string_view text);

std::optional<WallTime> parse_stamp(std::string_view stamp);

// A program's own local time at the start of `text`, as "E1225 06:05:37" or "2026-12-25 06:05:37", in seconds since
// New Year. Fractions are left out: some PyTorch releases take them from another clock.
std::optional<LogTime> parse_clock(std::string_view text);

}  // namespace whichrank::diagnosis
