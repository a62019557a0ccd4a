#include "tests/support/yaml.h"

#include <yaml-cpp/yaml.h>

namespace whichrank::test {
namespace {

Json convert(const YAML::Node& node) {
  Json json;
  if (node.IsMap()) {
    json = Json::object();
    for (const auto& entry : node) json[entry.first.Scalar()] = convert(entry.second);
  } else if (node.IsSequence()) {
    json = Json::array();
    for (const auto& item : node) json.push_back(convert(item));
  } else if (node.IsScalar()) {
    json = parse_json(node.Scalar()).value_or({});
    if (node.Tag() == "!" || !(json.is_number() || json.is_boolean())) json = node.Scalar();
  }
  return json;
}

}  // namespace

Json yaml(const std::string& text) { return convert(YAML::Load(text)); }

}  // namespace whichrank::test
