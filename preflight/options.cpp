#include "preflight/options.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::preflight {
namespace {

// The flags that need more than storing.
struct Flags {
  std::string config_file;
  std::string level;
  std::string mode;
  std::string output;
  std::vector<std::string> skip;
  double duration = 0;
};

void declare_flags(CLI::App& app, Flags& flags, Options& options) {
  app.add_option("--config", flags.config_file, "YAML config; else the text of $WHICHRANK_CONFIG")->type_name("FILE");
  app.add_option("--level", flags.level, "How deep to look (standard)")->type_name("quick|standard|burn-in");
  app.add_option("--duration", flags.duration, "How long a burn-in runs (60)")->type_name("SECONDS");
  app.add_option("--mode", flags.mode, "With observe, nothing blocks (enforce)")->type_name("enforce|observe");
  app.add_option("--only", options.only, "Run just these checks")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("ID,...");
  app.add_option("--skip", flags.skip, "Skip these checks")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("ID,...");
  app.add_option("--root", options.root, "Judge a captured host instead of this one")->type_name("FILE|DIR");
  app.add_option("--peers", options.peers_file, "The job's other pods, as YAML or JSON")->type_name("FILE");
  app.add_option("--output", flags.output, "The report's form (text)")->type_name("text|json");
  app.add_option("--report", options.report_file, "Also write the JSON report here")->type_name("FILE");
  app.add_option("--termination-log", options.termination_log, "Write a short message here")->type_name("FILE");
  app.add_option("--pipe-folder", options.pipe_folder, "Make this folder, for pipes that the sidecar can write to")
      ->type_name("DIR");
  app.add_option("--plugin-folder", options.plugin_folder, "Copy the NCCL profiler plugin here")->type_name("DIR");
  app.add_option("--await-plugin", options.awaited_plugin_folder, "Wait until the node's agent has put the plugin here")
      ->type_name("DIR");
  app.add_option("--capture", options.capture_file, "Save what the checks read, as a .tar.gz")->type_name("FILE");
  app.add_flag("--topology", options.topology, "Draw GPUs, RDMA cards, switches and ACS, and check nothing");
  app.add_flag("--injected", options.injected, "Exit 0 even after a bad flag or config");
  app.set_version_flag("--version", "whichrank-preflight " WHICHRANK_VERSION);
  app.footer("Checks: " + check_ids() +
             "\nExit status: 0 go; 91 blocked by the node; 92 blocked by the job's set-up; 2 bad flag or config.");
}

// The parser gives up at the first error, and these must be known in spite of one.
void find_destinations(int argc, const char* const* argv, Options& options) {
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    const std::size_t equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    const std::string value = equals != std::string::npos ? argument.substr(equals + 1)
                              : i + 1 < argc              ? argv[i + 1]
                                                          : "";
    if (name == "--injected") options.injected = true;
    if (value.starts_with("--")) continue;
    if (name == "--termination-log") options.termination_log = value;
    if (name == "--report") options.report_file = value;
    if (name == "--pipe-folder") options.pipe_folder = value;
    if (name == "--plugin-folder") options.plugin_folder = value;
    if (name == "--output") options.json = value == "json";
  }
}

Result<Config> load_config(const std::string& path) {
  if (path.empty()) return parse_config(environment("WHICHRANK_CONFIG"), "WHICHRANK_CONFIG");
  const Result<std::string> text = read_file(path);
  if (!text) return text.error();
  return parse_config(*text, path);
}

Result<> apply_flags(const Flags& flags, bool has_duration, Options& options) {
  Config& config = options.config;
  if (!flags.output.empty() && flags.output != "text" && flags.output != "json") {
    return Error{fmt::format("--output must be text or json, not '{}'", flags.output)};
  }
  if (!flags.mode.empty() && flags.mode != "enforce" && flags.mode != "observe") {
    return Error{fmt::format("--mode must be enforce or observe, not '{}'", flags.mode)};
  }
  if (!flags.mode.empty()) config.enforce = flags.mode == "enforce";
  if (!flags.level.empty()) {
    const auto level = level_named(flags.level);
    if (!level) return Error{fmt::format("--level must be quick, standard or burn-in, not '{}'", flags.level)};
    config.level = *level;
  }
  if (has_duration) {
    if (config.level != checks::Level::burn_in) return Error{"--duration needs --level burn-in"};
    if (!(flags.duration > 0 && flags.duration <= 1e6))
      return Error{"--duration must be above 0 and at most 1000000 seconds"};
    config.burn_in = Seconds(flags.duration);
  }
  for (const auto& ids : {options.only, flags.skip}) {
    for (const std::string& id : ids) {
      if (checks::find_check(id) == nullptr)
        return Error{fmt::format("no check is named '{}'; there are {}", id, check_ids())};
    }
  }
  for (const std::string& id : flags.skip) config.checks[id].action = Action::skip;
  for (const std::string& id : split(environment("WHICHRANK_SKIP"), ',')) {
    if (checks::find_check(id) != nullptr) {
      config.checks[id].action = Action::skip;
    } else {
      options.notes.push_back(fmt::format("WHICHRANK_SKIP names '{}', which is no check.", shorten(printable(id), 64)));
    }
  }
  return {};
}

}  // namespace

bool Options::lists(const checks::Check& check) const {
  return only.empty() ? check.level <= config.level : std::ranges::count(only, check.id) > 0;
}

bool Options::runs(std::string_view id) const {
  const checks::Check* check = checks::find_check(id);
  return lists(*check) && config_of(check->id).action != Action::skip;
}

CheckConfig Options::config_of(const std::string& id) const {
  const auto found = config.checks.find(id);
  return found == config.checks.end() ? CheckConfig{} : found->second;
}

Result<> parse_options(int argc, const char* const* argv, Options& options) {
  find_destinations(argc, argv, options);
  CLI::App app("Finds the faults of a GPU node before a job starts on it.", "whichrank-preflight");
  Flags flags;
  declare_flags(app, flags, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    options.answer = app.help();
    return {};
  } catch (const CLI::CallForVersion& version) {
    options.answer = std::string(version.what()) + "\n";
    return {};
  } catch (const CLI::ParseError& error) {
    return Error{fmt::format("{}; see --help", error.what())};
  }
  Result<Config> config = load_config(flags.config_file);
  if (!config) return config.error();
  options.config = *std::move(config);
  if (Result<> applied = apply_flags(flags, app.count("--duration") > 0, options); !applied) return applied;
  if (app.count("--root") > 0 && options.root.empty()) return Error{"--root needs a capture or a folder"};
  return {};
}

}  // namespace whichrank::preflight
