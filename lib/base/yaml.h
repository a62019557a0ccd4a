#pragma once

#include <yaml-cpp/yaml.h>

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/result.h"

// Strict reading of the files that people write. The helpers throw, and read_yaml turns that into one line.

namespace whichrank {

// Runs `read`, which uses the helpers below. Errors start with "SOURCE:LINE: ".
Result<> catch_yaml_errors(const std::string& source, const std::function<void()>& read);

// Refuses a text with a second document, which yaml-cpp would ignore.
YAML::Node load_document(const std::string& text);
std::vector<YAML::Node> load_documents(const std::string& text);

// Calls `read` with the text's one document.
Result<> read_yaml(const std::string& text, const std::string& source,
                   const std::function<void(const YAML::Node&)>& read);

[[noreturn]] void reject(const YAML::Node& node, const std::string& why);

// Refuses a key that is not one of `keys`, or that is repeated. An empty node counts as an empty mapping.
void for_each_key(const YAML::Node& node, const std::string& what, const std::vector<std::string>& keys,
                  const std::function<void(const std::string& key, const YAML::Node& value)>& visit);

std::string text_of(const YAML::Node& value, const std::string& key);
std::string choice_of(const YAML::Node& value, const std::string& key, const std::vector<std::string>& choices);
bool flag_of(const YAML::Node& value, const std::string& key);  // true, True, TRUE, yes, on, or their opposites

// One mapping, whose every key must be asked for before finish().
class YamlMapping {
 public:
  explicit YamlMapping(const YAML::Node& node);

  bool has(const std::string& key) const { return unread_.contains(key); }
  std::optional<YAML::Node> take(const std::string& key);
  std::string text(const std::string& key, const std::string& fallback = "");
  std::string required(const std::string& key);
  bool flag(const std::string& key, bool fallback = false);

  // A single value counts as a list of one.
  std::vector<std::string> list(const std::string& key, const std::vector<std::string>& fallback = {});

  // `names` are in the order of T's values.
  template <typename T>
  T choice(const std::string& key, std::span<const std::string_view> names, T fallback) {
    const std::optional<YAML::Node> value = take(key);
    return value ? static_cast<T>(index_of(*value, key, names)) : fallback;
  }

  void finish() const;
  [[noreturn]] void fail(const std::string& why) const { reject(node_, why); }

 private:
  static std::size_t index_of(const YAML::Node& value, const std::string& key, std::span<const std::string_view> names);

  YAML::Node node_;
  std::map<std::string, YAML::Node> unread_;
};

}  // namespace whichrank
