#include "lib/evidence/exports/times.h"

#include <ctime>
#include <string>

#include "lib/base/text.h"
#include "lib/evidence/decode/stamps.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kShortestExportTime = 10;
constexpr std::size_t kLongestExportTime = 48;

// Takes the fraction of the seconds out of `text`, because strptime has no format for it.
Seconds remove_fraction(std::string& text) {
  const std::size_t colon = text.find(':');
  const std::size_t point = colon == std::string::npos ? text.find('.') : text.find_first_of(".,", colon);
  if (point == std::string::npos) return 0s;
  const std::string_view digits = Cursor(std::string_view(text).substr(point + 1)).take_while(is_digit);
  double fraction = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) fraction = (fraction + (*digit - '0')) / 10;
  text.erase(point, digits.size() + 1);
  return Seconds(fraction);
}

std::optional<WallTime> read_with_date_format(const std::string& text, const char* date_format) {
  constexpr int kYearsBefore1900 = 1900;
  std::tm time{};
  const char* const clock = ::strptime(text.c_str(), date_format, &time);
  if (clock == nullptr) return std::nullopt;
  if (time.tm_year + kYearsBefore1900 < 100) time.tm_year += 2000;
  for (const char* format : {" %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M"}) {
    std::tm whole = time;
    if (::strptime(clock, format, &whole) != nullptr) return from_unix_seconds(static_cast<double>(::timegm(&whole)));
  }
  return std::nullopt;
}

}  // namespace

TimeReadings read_export_time(std::string_view text) {
  text = trim(text);
  if (text.size() < kShortestExportTime || text.size() > kLongestExportTime) return {};
  if (const auto stamp = text.ends_with('M') ? std::nullopt : parse_stamp(text)) return {stamp, stamp};
  std::string plain(text);
  const Seconds fraction = remove_fraction(plain);
  std::erase_if(plain, [](char c) { return c == ',' || c == '@'; });
  const auto read = [&](const char* date_format) -> std::optional<WallTime> {
    const std::optional<WallTime> time = read_with_date_format(plain, date_format);
    return time ? std::optional(*time + fraction) : std::nullopt;
  };
  if (!contains(plain, ":")) {
    const std::optional<WallTime> epoch = parse_stamp(plain);
    return epoch ? TimeReadings{*epoch + fraction, *epoch + fraction} : TimeReadings{};
  }
  if (plain.find('/') <= 2) return {read("%m/%d/%Y"), read("%d/%m/%Y")};
  if (plain.find('-') <= 2 && plain.size() > 3 && is_digit(plain[3])) return {read("%m-%d-%Y"), read("%d-%m-%Y")};
  for (const char* date_format :
       {"%d.%m.%Y", "%d-%b-%Y", "%Y-%m-%d", "%Y/%m/%d", "%b %d %Y", "%d %b %Y", "%a %b %d %Y", "%a %d %b %Y"}) {
    if (const auto time = read(date_format)) return {time, time};
  }
  return {};
}

}  // namespace whichrank::diagnosis
