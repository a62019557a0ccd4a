#include "lib/checks/config.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/base/yaml.h"

namespace whichrank::checks {
namespace {

double number_of(const YAML::Node& value, const std::string& key, double least) {
  constexpr double kMost = 1e6;
  double number = -1;
  if (!YAML::convert<double>::decode(value, number) || !(number >= least && number <= kMost)) {
    reject(value, fmt::format("{} is '{}', but must be a number from {:g} to {:.0f}", key,
                              shorten(text_of(value, key), 64), least, kMost));
  }
  return number;
}

CheckConfig read_check(const Check& check, const YAML::Node& node) {
  std::vector<std::string> keys = {"action"};
  for (const auto& threshold : check.defaults) keys.push_back(threshold.first);
  CheckConfig config;
  for_each_key(node, "check " + check.id, keys, [&](const std::string& key, const YAML::Node& value) {
    if (key == "action") {
      const std::string action = choice_of(value, key, {"block", "warn", "skip"});
      config.action = action == "block" ? Action::block : action == "warn" ? Action::warn : Action::skip;
    } else if (key.starts_with("block_") || key.starts_with("require_")) {
      config.thresholds[key] = flag_of(value, key) ? 1 : 0;
    } else {
      config.thresholds[key] = number_of(value, key, 0);
    }
  });
  return config;
}

}  // namespace

std::optional<Level> level_named(std::string_view name) {
  if (name == "quick") return Level::quick;
  if (name == "standard") return Level::standard;
  if (name == "burn-in") return Level::burn_in;
  return std::nullopt;
}

std::string check_ids() {
  std::vector<std::string> ids;
  for (const Check& check : all_checks()) ids.push_back(check.id);
  return join(ids, ", ");
}

Result<Config> parse_config(const std::string& text, const std::string& source) {
  constexpr double kShortestTime = 0.1;
  Config config;
  const auto read_key = [&](const std::string& key, const YAML::Node& value) {
    if (key == "mode") config.enforce = choice_of(value, key, {"enforce", "observe"}) == "enforce";
    if (key == "level") config.level = *level_named(choice_of(value, key, {"quick", "standard", "burn-in"}));
    if (key == "burn_in_seconds") config.burn_in = Seconds(number_of(value, key, kShortestTime));
    if (key == "hang_seconds") config.hang_timeout = Seconds(number_of(value, key, kShortestTime));
    if (key == "start_seconds") config.start_timeout = Seconds(number_of(value, key, kShortestTime));
    if (key != "checks") return;
    for_each_key(value, "checks", split(check_ids(), ','), [&](const std::string& id, const YAML::Node& node) {
      config.checks[id] = read_check(*find_check(id), node);
    });
  };
  const Result<> read = read_yaml(text, source, [&](const YAML::Node& document) {
    for_each_key(document, "the config",
                 {"mode", "level", "burn_in_seconds", "hang_seconds", "start_seconds", "checks"}, read_key);
  });
  if (!read) return read.error();
  return config;
}

}  // namespace whichrank::checks
