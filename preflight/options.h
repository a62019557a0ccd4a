#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/checks/checks.h"

namespace whichrank::preflight {

enum class Action { block, warn, skip };

struct CheckConfig {
  Action action = Action::block;
  checks::Thresholds thresholds;
};

struct Config {
  bool enforce = true;
  checks::Level level = checks::Level::standard;
  double burn_in_seconds = 60;
  double hang_seconds = 10;   // for a kernel or a transfer
  double start_seconds = 30;  // for the driver
  std::map<std::string, CheckConfig> checks;
};

struct Options {
  bool injected = false;
  bool json = false;
  bool topology = false;
  std::string root;
  std::string peers_file;
  std::string termination_log;
  std::string report_file;
  std::string pipe_folder;
  std::string capture_file;
  std::vector<std::string> only;
  Config config;
  std::vector<std::string> notes;  // of what was ignored
  std::string answer;              // to --help or --version

  // Whether the report has an entry for the check, and whether that entry is more than "skipped".
  bool lists(const checks::Check& check) const;
  bool runs(std::string_view id) const;
  CheckConfig config_of(const std::string& id) const;
};

// From the flags, the config and the environment. After an error, `options` still says where the report goes.
Result<> parse_options(int argc, const char* const* argv, Options& options);

// `source` names the text in errors.
Result<Config> parse_config(const std::string& text, const std::string& source);

std::optional<checks::Level> level_named(std::string_view name);

// "hostname, gpu-ipc, ...".
std::string check_ids();

}  // namespace whichrank::preflight
