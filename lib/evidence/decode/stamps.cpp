#include "lib/evidence/decode/stamps.h"

#include <chrono>
#include <cmath>

#include "lib/base/text.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr int kLeapYear = 2000;

// Reads "06:05:37".
std::optional<double> seconds_at(int year, int month, int day, Cursor& cursor) {
  const auto hour = cursor.number_then(":");
  const auto minute = cursor.number_then(":");
  const auto second = cursor.number();
  if (!hour || !minute || !second || year > 9999 || month > 12 || day > 31) return std::nullopt;
  const auto date = std::chrono::year(year) / month / day;
  if (!date.ok() || *hour > 23 || *minute > 59 || *second > 60) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count() * 86400.0 + *hour * 3600 + *minute * 60 + *second;
}

constexpr std::size_t kEpochDigits = 10;

// Seconds, milliseconds, microseconds or nanoseconds since 1970, as log stores export them.
std::optional<WallTime> parse_epoch(std::string_view digits) {
  const std::optional<std::int64_t> count = parse_int(digits);
  const std::size_t places = digits.size() - kEpochDigits;
  if (!count || digits[0] != '1' || places % 3 != 0) return std::nullopt;
  return from_unix_seconds(static_cast<double>(*count) / std::pow(10.0, places));
}

}  // namespace

std::size_t stamp_size(std::string_view text) {
  constexpr std::size_t kSeconds = 19;
  constexpr std::size_t kLongest = 35;
  if (text.size() <= kSeconds || text[10] != 'T' || text[4] != '-' || text[13] != ':' || !is_digit(text[0])) return 0;
  if (text.size() > kUsualStamp && text[kUsualStamp] == ' ' && text[kUsualStamp - 1] == 'Z' &&
      is_digit(text[kUsualStamp - 2]) && text[kSeconds] == '.')
    return kUsualStamp;
  const std::size_t size = std::min(text.substr(0, kLongest + 1).find(' ', kSeconds), text.size());
  if (size > kLongest) return 0;
  return text[size - 1] == 'Z' || is_digit(text[size - 1]) ? size : 0;
}

std::optional<WallTime> parse_stamp(std::string_view stamp) {
  if (stamp.size() < kEpochDigits) return std::nullopt;
  if (stamp[4] != '-') return parse_epoch(stamp);
  Cursor cursor(stamp);
  const auto year = cursor.number_then("-");
  const auto month = cursor.number_then("-");
  std::optional<int> day = cursor.number();
  if (!cursor.skip("T") && !cursor.skip(" ")) day.reset();
  std::optional<double> seconds = year && month && day ? seconds_at(*year, *month, *day, cursor) : std::nullopt;
  if (!seconds) return std::nullopt;
  if (cursor.skip(".")) {
    double scale = 1;
    for (const char digit : cursor.take_while(is_digit).substr(0, 6)) *seconds += (digit - '0') * (scale /= 10);
  }
  if (const int sign = cursor.skip("+") ? 1 : cursor.skip("-") ? -1 : 0; sign != 0) {
    const std::string_view digits = cursor.take_while(is_digit);  // "05:30", "0530" or "05"
    const std::string_view minutes =
        cursor.skip(":") ? cursor.rest() : digits.substr(std::min<std::size_t>(2, digits.size()));
    *seconds -= sign * (Cursor(digits.substr(0, 2)).number().value_or(0) * 3600.0 +
                        Cursor(minutes).number().value_or(0) * 60.0);
  }
  return from_unix_seconds(*seconds);
}

std::optional<LogTime> parse_clock(std::string_view text) {
  Cursor cursor(text);
  std::optional<int> month;
  std::optional<int> day;
  if (cursor.skip("E") || cursor.skip("W") || cursor.skip("F") || cursor.skip("I")) {
    if (const auto date = cursor.number_then(" ")) {
      month = *date / 100 % 100;
      day = *date % 100;
    }
  } else if (cursor.number_then("-")) {
    month = cursor.number_then("-");
    day = cursor.number_then(" ");
  }
  const auto seconds = month && day ? seconds_at(kLeapYear, *month, *day, cursor) : std::nullopt;
  const auto new_year = std::chrono::sys_days(std::chrono::year(kLeapYear) / 1 / 1).time_since_epoch().count();
  return seconds ? std::optional(LogTime(Seconds(*seconds - new_year * 86400.0))) : std::nullopt;
}

}  // namespace whichrank::diagnosis
