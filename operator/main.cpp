#include <malloc.h>

#include "lib/base/file.h"
#include "lib/base/flags.h"
#include "operator/nodes/node_tasks.h"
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
  std::string cleaned_namespace;
  CLI::Option_group* task = app.add_option_group("task");
  task->add_option("--settings", path, "The JSON file that the chart writes");
  task->add_option("--clean-up", cleaned_namespace, "Remove our marks from nodes, and our tasks from this namespace");
  task->require_option(1);
  app.add_option("--address", addresses.pods, "Where pods and agents reach it");
  app.add_option("--webhook-address", addresses.webhook, "Where the API server reaches it");
  app.add_option("--metrics-address", addresses.metrics, "Where to serve metrics and health");
  if (const auto status = parse_flags(app, argc, argv)) return *status;

  if (!cleaned_namespace.empty()) {
    const auto api = kube::Api::in_cluster();
    const Result<> cleaned = api ? op::clean_up(*api, cleaned_namespace) : api.error();
    if (!cleaned) log(cleaned.error().message);
    exit_now(cleaned ? 0 : 2);
  }
  const auto text = read_file(path);
  const auto values = text ? parse_json(*text) : Result<Json>(text.error());
  if (!values) {
    log("--settings: " + values.error().message);
    return 2;
  }
  const op::Settings settings = op::settings_from_json(*values);
  const Result<> checked = op::check_settings(settings);
  const Result<> ran = checked ? op::run(settings, addresses, stop) : checked;
  if (!ran) log(ran.error().message);
  exit_now(ran ? 0 : 2);  // cpprestsdk's own threads may be stuck in a name look-up
}
