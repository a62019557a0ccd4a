#include <fmt/core.h>

#include "cli/cluster/release.h"
#include "cli/commands/commands.h"
#include "cli/render/heat_map.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/fabric/report.h"

namespace whichrank::cli {

// The test runs in the operator's pod, which can reach the agents. It prints its progress, and then one line of JSON.
Result<int> test_fabric(const Kubectl& kubectl, const FabricOptions& options) {
  Result<Release> release = find_release(kubectl);
  if (!release) return release.error();
  release->kubectl.patience = 15min;
  std::vector<std::string> words{"exec",
                                 release->operator_pod,
                                 "--container=operator",
                                 "--",
                                 "/usr/bin/whichrank-fabric",
                                 "--output=lines",
                                 "--release=" + release->name,
                                 fmt::format("--seconds={}", options.seconds)};
  if (!options.switch_label.empty()) words.push_back("--switch-label=" + options.switch_label);
  if (options.force) words.emplace_back("--force");
  words.emplace_back("--");
  words.insert(words.end(), options.nodes.begin(), options.nodes.end());

  std::string unread;
  const Result<> ran = release->kubectl.stream(words, [&](std::string_view bytes) {
    unread += bytes;
    for (std::size_t end = 0; !unread.starts_with('{') && (end = unread.find('\n')) != std::string::npos;
         unread.erase(0, end + 1)) {
      log(printable(unread.substr(0, end)));
    }
  });
  if (!ran) return ran.error();
  const Result<Json> report = parse_json(unread);
  if (!report) return Error{"the test's report was cut short"};
  return print_and_exit(options.output == "json"   ? dump_json(*report, 2) + "\n"
                        : options.output == "html" ? heat_map(*report)
                                                   : fabric::report_text(*report),
                        fabric::Outcome(*report).exit_code());
}

}  // namespace whichrank::cli
