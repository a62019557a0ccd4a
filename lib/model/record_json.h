#pragma once

#include <algorithm>
#include <cmath>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/model/rank_set.h"

// Compact JSON for the records that our own parts exchange. Each type lists its fields once, in a function `fields` of
// this namespace, for the writer and the reader. The reader bounds every list, number and string.
namespace whichrank::record {

inline constexpr std::size_t kMaxName = 253;
inline constexpr std::size_t kMaxText = 400;
inline constexpr std::size_t kMaxItems = 512;
inline constexpr std::size_t kMaxRankSetBytes = 16 << 10;
inline constexpr std::int64_t kMaxNumber = std::int64_t{1} << 40;  // sums of these cannot overflow

// An enumeration's last value.
template <typename Enum>
constexpr auto kLast = nullptr;

template <typename T, typename Type>
concept Is = std::is_same_v<std::remove_const_t<T>, Type>;
template <typename T>
concept Time = Is<T, WallTime> || Is<T, LogTime>;
template <typename T>
concept Map = requires { typename T::mapped_type; };
template <typename T>
concept List = Is<T, std::vector<typename T::value_type>>;
template <typename T>
concept Optional = Is<T, std::optional<typename T::value_type>>;

// Leaves out what is empty or zero, which is most fields of most records.
struct Writer {
  Json object = Json::object();

  template <typename T>
  Writer& operator()(const char* key, const T& value) {
    if constexpr (Optional<T>) {
      if (value) object[key] = write(*value);
    } else if constexpr (requires { value.empty(); }) {
      if (!value.empty()) object[key] = write(value);
    } else if (value != T{}) {
      object[key] = write(value);
    }
    return *this;
  }

  template <typename T>
  static Json write(const T& value) {
    if constexpr (Time<T>) {
      return std::round(value.time_since_epoch().count() * 1000) / 1000;
    } else if constexpr (Is<T, Seconds>) {
      return std::round(value.count() * 1000) / 1000;
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<int>(value);
    } else if constexpr (std::is_arithmetic_v<T> || Is<T, std::string>) {
      return value;
    } else if constexpr (Is<T, RankSet>) {
      return value.encode();
    } else if constexpr (List<T>) {
      Json list = Json::array();
      for (const auto& item : value) list.push_back(write(item));
      return list;
    } else if constexpr (Map<T>) {
      Json map = Json::object();
      for (const auto& [key, item] : value) map[key_text(key)] = write(item);
      return map;
    } else {
      Writer writer;
      fields(writer, value);
      return std::move(writer.object);
    }
  }

  static std::string key_text(const std::string& key) { return key; }
  static std::string key_text(int key) { return std::to_string(key); }
};

inline std::string clean(std::string_view text, std::size_t limit) {
  return shorten(printable(text.substr(0, 2 * limit)), limit);
}

struct Reader {
  const Json& object;

  template <typename T>
  Reader& operator()(const char* key, T& value) {
    value = T{};
    if (const auto found = object.find(key); found != object.end()) read(*found, value);
    return *this;
  }

  template <typename T>
  static bool read(const Json& json, T& value) {
    if constexpr (Optional<T>) {
      if (!read(json, value.emplace())) value.reset();
    } else if constexpr (Is<T, bool>) {
      value = json.is_boolean() && json.get<bool>();
    } else if constexpr (Time<T> || Is<T, Seconds>) {
      if (!json.is_number() || !(std::abs(json.get<double>()) < kMaxNumber)) return false;
      value = T(Seconds(json.get<double>()));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      if (!json.is_number_integer()) return false;
      const std::int64_t number = json.get<std::int64_t>();
      if (number < (std::is_signed_v<T> ? -1 : 0) || number > largest(value)) return false;
      value = static_cast<T>(number);
    } else if constexpr (Is<T, std::string>) {
      if (!json.is_string()) return false;
      value = clean(json.get_ref<const std::string&>(), kMaxText);
    } else if constexpr (Is<T, RankSet>) {
      if (json.is_string() && json.get_ref<const std::string&>().size() <= kMaxRankSetBytes) {
        value = RankSet::parse(json.get_ref<const std::string&>());
      }
    } else if constexpr (List<T>) {
      if (!json.is_array()) return false;
      value.reserve(std::min(json.size(), kMaxItems));  // the operator holds thousands of these
      for (std::size_t i = 0; i < std::min(json.size(), kMaxItems); ++i) {
        if (!read(json[i], value.emplace_back())) value.pop_back();
      }
    } else if constexpr (Map<T>) {
      if (!json.is_object()) return false;
      for (auto item = json.begin(); item != json.end() && value.size() < kMaxItems; ++item) {
        if (typename T::key_type key; read_key(item.key(), key)) read(*item, value[key]);
      }
    } else {
      if (!json.is_object()) return false;
      Reader reader{json};
      fields(reader, value);
    }
    return true;
  }

  template <typename Enum>
    requires std::is_enum_v<Enum>
  static std::int64_t largest(Enum) {
    return static_cast<int>(kLast<Enum>);
  }
  static std::int64_t largest(std::int16_t) { return 1 << 14; }
  static std::int64_t largest(int) { return 1 << 30; }
  static std::int64_t largest(std::int64_t) { return kMaxNumber; }
  static std::int64_t largest(std::uint64_t) { return kMaxNumber; }

  static bool read_key(const std::string& text, std::string& key) {
    key = clean(text, kMaxName);
    return true;
  }
  static bool read_key(const std::string& text, int& key) {
    const std::int64_t number = parse_int(text).value_or(-1);
    key = static_cast<int>(number);
    return number >= 0 && number < 32;
  }
};

inline void drop_unless_rank(std::optional<int>& rank) {
  if (rank && (*rank < 0 || *rank > kMaxRank)) rank.reset();
}

}  // namespace whichrank::record
