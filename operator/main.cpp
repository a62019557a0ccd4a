#include <malloc.h>

#include "lib/base/file.h"
#include "lib/base/flags.h"
#include "operator/operator.h"

int main(int argc, char** argv) {
  using namespace whichrank;
  ::mallopt(M_ARENA_MAX, 2);  // an arena for each thread would strand the memory that parsing frees
  const std::stop_token stop = stop_on_signal();
  std::string path;
  op::Addresses addresses;
  CLI::App app("Injects the preflight and the sidecar, and gives each failed job one verdict. The chart runs it.",
               "whichrank-operator");
  app.set_version_flag("--version", "whichrank-operator " WHICHRANK_VERSION);
  app.option_defaults()->always_capture_default();
  app.add_option("--settings", path, "The JSON file that the chart writes")->required();
  app.add_option("--address", addresses.pods, "Where pods and agents reach it");
  app.add_option("--webhook-address", addresses.webhook, "Where the API server reaches it");
  app.add_option("--metrics-address", addresses.metrics, "Where to serve metrics and health");
  if (const auto status = parse_flags(app, argc, argv)) return *status;

  const auto text = read_file(path);
  const auto values = text ? parse_json(*text) : Result<Json>(text.error());
  if (!values) {
    log("--settings: " + values.error().message);
    return 2;
  }
  const op::Settings settings = op::settings_from_json(*values);
  const Result<> checked = op::check_settings(settings);
  log(checked ? op::run(settings, addresses, stop).message : checked.error().message);
  return 2;
}
