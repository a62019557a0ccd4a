#include "lib/base/logging.h"

// This is the one file that includes spdlog, which is slow to compile.
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cerrno>

#include "lib/base/daemon.h"
#include "lib/base/text.h"

namespace whichrank {
namespace {

spdlog::logger make_logger(std::string name) {
  spdlog::logger logger(std::move(name), std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("%n: %v", spdlog::pattern_time_type::utc);
  return logger;
}

// Never destroyed, because a detached thread may log while the process exits.
spdlog::logger& logger() {
  static auto* const instance = new spdlog::logger(make_logger(program_invocation_short_name));
  return *instance;
}

}  // namespace

void set_log_name(std::string name) { logger() = make_logger(std::move(name)); }

void log(std::string_view message) {
  const std::string line = printable(message);
  logger().log(spdlog::level::info, spdlog::string_view_t(line));
}

}  // namespace whichrank
