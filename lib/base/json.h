#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "lib/base/result.h"

// Instantiated once, in json.cpp, which spares every other file seconds of compiling.
extern template class nlohmann::basic_json<>;

namespace whichrank {

using Json = nlohmann::json;
using JsonPath = std::initializer_list<std::string_view>;

inline constexpr int kMaxJsonDepth = 64;

// Refuses deep nesting, which would overflow the stack when the value is copied or printed.
Result<Json> parse_json(std::string_view text);

// Never throws: bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

// Readers for JSON that others wrote. A missing key or a wrong type gives null, or the fallback.
const Json& json_at(const Json& value, JsonPath path);
const Json& json_array(const Json& value, JsonPath path);
const Json& json_object(const Json& value, JsonPath path);
std::string json_string(const Json& value, JsonPath path, std::string_view fallback = "");
std::int64_t json_int(const Json& value, JsonPath path, std::int64_t fallback = 0);
bool json_bool(const Json& value, JsonPath path, bool fallback = false);

}  // namespace whichrank
