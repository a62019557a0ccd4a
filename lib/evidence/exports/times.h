#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "lib/base/clock.h"

namespace whichrank::diagnosis {

// A time as a log store or a spreadsheet writes it, taken for UTC if it names no offset.
// "01/02/2026" has two readings: with the month first, and with the day first. Other dates have the same for both.
using TimeReadings = std::array<std::optional<WallTime>, 2>;

TimeReadings read_export_time(std::string_view text);

inline bool is_a_time(const TimeReadings& readings) { return readings[0] || readings[1]; }

}  // namespace whichrank::diagnosis
