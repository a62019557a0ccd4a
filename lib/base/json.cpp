#include "lib/base/json.h"

template class nlohmann::basic_json<>;

namespace whichrank {
namespace {

// A scan of its own, because nlohmann's parse callback takes quadratic time on long arrays of objects.
bool nests_too_deep(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') ++i;
      if (c == '"') in_string = false;
    } else if (c == '"') {
      in_string = true;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxJsonDepth) return true;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return false;
}

}  // namespace

Result<Json> parse_json(std::string_view text) {
  if (nests_too_deep(text)) return Error{"JSON is nested more than " + std::to_string(kMaxJsonDepth) + " deep"};
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    return Error{"not valid JSON at byte " + std::to_string(error.byte)};
  } catch (const Json::exception&) {
    return Error{"JSON holds a number that is out of range"};
  }
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

const Json& json_at(const Json& value, JsonPath path) {
  static const Json missing;
  const Json* at = &value;
  for (const std::string_view key : path) {
    const auto found = at->find(key);
    if (found == at->end()) return missing;
    at = &*found;
  }
  return *at;
}

const Json& json_array(const Json& value, JsonPath path) {
  static const Json empty = Json::array();
  const Json& found = json_at(value, path);
  return found.is_array() ? found : empty;
}

const Json& json_object(const Json& value, JsonPath path) {
  static const Json empty = Json::object();
  const Json& found = json_at(value, path);
  return found.is_object() ? found : empty;
}

std::string json_string(const Json& value, JsonPath path, std::string_view fallback) {
  const Json& found = json_at(value, path);
  return found.is_string() ? found.get<std::string>() : std::string(fallback);
}

std::int64_t json_int(const Json& value, JsonPath path, std::int64_t fallback) {
  const Json& found = json_at(value, path);
  return found.is_number_integer() ? found.get<std::int64_t>() : fallback;
}

bool json_bool(const Json& value, JsonPath path, bool fallback) {
  const Json& found = json_at(value, path);
  return found.is_boolean() ? found.get<bool>() : fallback;
}

}  // namespace whichrank
