#include <cstdio>

#include "lib/probes/guard.h"
#include "preflight/cluster_link.h"
#include "preflight/plugin.h"
#include "preflight/probes.h"
#include "preflight/run.h"

int main(int argc, char** argv) {
  using namespace whichrank;
  using namespace whichrank::preflight;
  Options options;
  const auto parsed = parse_options(argc, argv, options);
  make_pipe_folder(options);
  if (!options.plugin_folder.empty()) deliver_plugin(options.plugin_folder);
  if (!parsed) return refuse_input(options, parsed.error());
  if (!options.answer.empty()) {
    std::fputs(options.answer.c_str(), stdout);
    return 0;
  }
  const SteadyTime began = steady_now();
  const auto code = probes::run_guarded([&] { return run(options); }, longest_run(options.config));
  if (!options.awaited_plugin_folder.empty()) await_plugin(options.awaited_plugin_folder, began + network_budget());
  return code ? *code : survive(options, code.error());
}
