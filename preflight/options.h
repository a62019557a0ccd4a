#pragma once

#include <string>
#include <vector>

#include "lib/checks/config.h"

namespace whichrank::preflight {

using checks::Action;
using checks::check_ids;
using checks::CheckConfig;
using checks::Config;
using checks::level_named;
using checks::parse_config;

struct Options {
  bool injected = false;
  bool json = false;
  bool topology = false;
  std::string root;
  std::string peers_file;
  std::string termination_log;
  std::string report_file;
  std::string pipe_folder;
  std::string plugin_folder;
  std::string awaited_plugin_folder;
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

}  // namespace whichrank::preflight
