#pragma once

#include <yaml-cpp/yaml.h>

#include <functional>
#include <string>
#include <vector>

#include "lib/base/result.h"

// Strict reading of the files that people write. The helpers throw, and read_yaml turns that into one line.

namespace whichrank {

// Calls `read` with the document. Errors start with "SOURCE:LINE: ".
Result<> read_yaml(const std::string& text, const std::string& source,
                   const std::function<void(const YAML::Node&)>& read);

[[noreturn]] void reject(const YAML::Node& node, const std::string& why);

// Refuses a key that is not one of `keys`, or that is repeated. An empty node counts as an empty mapping.
void for_each_key(const YAML::Node& node, const std::string& what, const std::vector<std::string>& keys,
                  const std::function<void(const std::string& key, const YAML::Node& value)>& visit);

std::string text_of(const YAML::Node& value, const std::string& key);
std::string choice_of(const YAML::Node& value, const std::string& key, const std::vector<std::string>& choices);

}  // namespace whichrank
