#include "sidecar/options.h"

#include <fcntl.h>

#include <CLI/CLI.hpp>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/host/logs/file_follower.h"
#include "lib/http/server.h"

namespace whichrank::sidecar {
namespace {

// In a pod %h is known, and other pods' files may be on the same volume.
std::string hostname_pattern() {
  std::array<char, 256> name{};
  if (environment("WHICHRANK_POD_NAME").empty() || ::gethostname(name.data(), name.size() - 1) != 0) return "*";
  const std::string whole = name.data();
  return whole.find('.') == std::string::npos ? whole : whole.substr(0, whole.find('.')) + "*";
}

void add_from_environment(Options& options) {
  for (const char* name : {"NCCL_DEBUG_FILE", "UCX_LOG_FILE"}) {
    std::string glob = host::glob_for_log_setting(environment(name), hostname_pattern());
    if (!glob.empty()) options.logs.push_back(std::move(glob));
  }
  for (const char* name : {"TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}) {
    const std::string prefix = environment(name);
    if (!prefix.empty()) return options.dumps.push_back(prefix + "[0-9]*");
  }
}

// A log may appear later, but one that is here and cannot be read is a mistake worth stopping for.
Result<> check_paths(const Options& options) {
  for (const std::string& path : options.logs) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) {
      if (errno == ENOENT) continue;
      return system_error("read", path);
    }
    if (S_ISDIR(status.st_mode)) return Error{printable(path) + " is a folder: use a glob, or --pod-logs"};
    if (!S_ISREG(status.st_mode)) return Error{printable(path) + " is not a regular file"};
    if (::access(path.c_str(), R_OK) != 0) return system_error("read", path);
  }
  if (!options.pod_logs.empty() && !Descriptor(::open(options.pod_logs.c_str(), O_RDONLY | O_DIRECTORY))) {
    return system_error("read", options.pod_logs);
  }
  return {};
}

}  // namespace

Result<Options> parse_options(int argc, const char* const* argv) {
  Options options;
  options.ras_address = environment("NCCL_RAS_ADDR");
  const bool job_names_ras = static_cast<bool>(http::parse_address(options.ras_address));
  if (!job_names_ras) options.ras_address = "localhost:28028";

  options.pipes = environment("TORCH_NCCL_DEBUG_INFO_PIPE_FILE");
  std::string ras = "after-failure";
  std::string workload = "gang";

  CLI::App app("Follows a training job's output, exports metrics and says why it failed.", "whichrank-sidecar");
  app.set_version_flag("--version", "whichrank-sidecar " WHICHRANK_VERSION);
  app.add_option("--log", options.logs, "A file or glob to follow from its start; it need not exist yet")
      ->type_name("PATH");
  app.add_option("--pod-logs", options.pod_logs, "This pod's folder under /var/log/pods")->type_name("DIR");
  app.add_option("--container", options.containers, "Read this container's output only (default: all)")
      ->type_name("NAME");
  app.add_option("--dumps", options.dumps, "A glob for flight-recorder dumps")->type_name("PATH");
  app.add_option("--pipes", options.pipes,
                 "Ask for dumps here as soon as the job falls silent, which can crash it; or off (default: ask "
                 "through TORCH_NCCL_DEBUG_INFO_PIPE_FILE, at the alarm)")
      ->type_name("STEM");
  app.add_flag("--watch-ranks", options.watch_ranks, "Follow the ranks' counters, and their stacks by the agent");
  app.add_option("--counters", options.counters, "Where the NCCL plugin counts; implies --watch-ranks")
      ->type_name("DIR");
  app.add_option("--workload", workload, "Without an operator: a service may be idle (default: gang)")
      ->type_name("KIND")
      ->check(CLI::IsMember({"gang", "service"}));
  app.add_option("--no-plugin", options.no_plugin, "Why the pod has no NCCL plugin")->type_name("TEXT");
  app.add_option("--alarm-seconds", options.alarm_seconds, "The least that a stall lasts to be an alarm (default: 300)")
      ->type_name("SECONDS")
      ->check(CLI::Range(0, 86400).description(""));
  app.add_option("--preflight-report", options.preflight_report, "The preflight's JSON report")->type_name("FILE");
  app.add_option("--rules", options.rules, "More rules, in YAML")->type_name("FILE");
  app.add_option("--metrics-address", options.metrics_address, "Where to serve /metrics, or off (default: :19750)")
      ->type_name("HOST:PORT");
  app.add_option("--ras-address", options.ras_address,
                 "NCCL's RAS, or off (default: NCCL_RAS_ADDR; else localhost:28028 with --ras or --injected)")
      ->type_name("HOST:PORT");
  app.add_option("--ras", ras, "When RAS may be asked, which has crashed healthy jobs (default: after-failure)")
      ->type_name("WHEN")
      ->check(CLI::IsMember({"after-failure", "after-silence", "never"}));
  app.add_option("--termination-log", options.termination_log, "Leave the diagnosis here on exit")->type_name("FILE");
  app.add_option("--linger", options.linger, "Seconds to keep publishing after SIGTERM (default: 15)")
      ->type_name("SECONDS")
      ->check(CLI::Range(0, 600).description(""));
  app.add_flag("!--no-quotes", options.quote, "Publish no text from the logs");
  app.add_flag("--supervise", options.supervise, "Work in a child process, and restart that if it dies");
  app.add_option("--stop-within", options.stop_within_seconds,
                 "When supervising, exit 0 at most this long after SIGTERM (default: 28)")
      ->type_name("SECONDS")
      ->check(CLI::Range(0, 600).description(""));
  app.add_flag("--injected", options.injected, "Supervise, and never exit over bad input: the job must not pay for it");
  app.add_flag("--print-stacks", options.print_stacks,
               "Print every thread of the pod's ranks as JSON and exit, for `whichrank stacks`");
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return Options{.help = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return Options{.help = std::string(version.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    return Error{printable(error.what())};
  }

  for (const auto& [flag, address] :
       {std::pair{"--metrics-address", &options.metrics_address}, std::pair{"--ras-address", &options.ras_address}}) {
    if (*address == "off") {
      address->clear();
    } else if (const auto parsed = http::parse_address(*address); !parsed) {
      return Error{std::string(flag) + ": " + parsed.error().message};
    }
  }
  if (const Result<> paths = options.injected ? Result<>() : check_paths(options); !paths) return paths.error();
  options.watch_ranks |= !options.counters.empty();
  options.may_idle = workload == "service";
  add_from_environment(options);
  // Outside a pod of its own, the usual port may be that of another job, which is healthy.
  const bool knows_ras = job_names_ras || options.injected || app.count("--ras-address") + app.count("--ras") > 0;
  if (!knows_ras) options.ras_address.clear();
  if (ras == "after-silence") options.ras = RasPolicy::after_silence;
  if (ras == "never" || options.ras_address.empty()) options.ras = RasPolicy::never;
  if (options.pipes == "off") options.pipes.clear();
  if (options.dumps.empty() && !options.pipes.empty()) {
    if (app.count("--pipes") > 0) return Error{"--pipes needs --dumps, or TORCH_FR_DUMP_TEMP_FILE"};
    options.pipes.clear();
  }
  options.samples_before_alarm = app.count("--pipes") > 0 || options.ras == RasPolicy::after_silence;
  return options;
}

}  // namespace whichrank::sidecar
