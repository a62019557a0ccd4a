#pragma once

#include <map>
#include <optional>
#include <string>

#include "lib/base/clock.h"
#include "lib/checks/checks.h"

// The preflight's config. The operator reads it too, so as to hand pods none that they would refuse.
namespace whichrank::checks {

enum class Action { block, warn, skip };

struct CheckConfig {
  Action action = Action::block;
  Thresholds thresholds;
};

struct Config {
  bool enforce = true;
  Level level = Level::standard;
  Seconds burn_in = 60s;
  Seconds hang_timeout = 10s;   // for a kernel or a transfer
  Seconds start_timeout = 30s;  // for the driver
  std::map<std::string, CheckConfig> checks;
};

// `source` names the text in errors.
Result<Config> parse_config(const std::string& text, const std::string& source);

std::optional<Level> level_named(std::string_view name);

// "hostname, gpu-ipc, ...".
std::string check_ids();

}  // namespace whichrank::checks
