#include <cstdio>

#include "fabric/fleet.h"
#include "lib/base/file.h"
#include "lib/base/flags.h"
#include "lib/base/text.h"
#include "lib/fabric/report.h"
#include "lib/host/node/node_facts.h"
#include "lib/http/server.h"
#include "lib/kube/event.h"
#include "lib/probes/fabric_service.h"

namespace whichrank::fabric {
namespace {

struct Options {
  std::vector<std::string> nodes;
  std::string listen;
  std::string token_file;
  std::string release;
  std::string switch_label;
  std::string output = "text";
  double seconds = 1;
  bool force = false;
  bool events = false;
};

Result<int> listen(const Options& options) {
  const std::stop_token stop = stop_on_signal();
  const Result<std::string> secret = read_file(options.token_file);
  if (!secret) return secret.error();
  if (trim(*secret).empty()) return Error{options.token_file + " is empty"};
  probes::FabricService service("/", [] { return host::read_node_facts(std::string("/")); });
  const auto server = http::Server::start(
      {.address = options.listen, .workers = 8, .body_limit = 32 << 10}, [&](const http::Request& request) {
        if (request.token != trim(*secret)) return http::Response::text(401, "that is not this host's token");
        const auto [status, body] = service.handle(request.path, parse_json(request.body).value_or({}), "");
        return status == 200 ? http::Response{.body = dump_json(body)}
                             : http::Response::text(status, json_string(body, {}));
      });
  if (!server) return server.error();
  log("listening on port " + std::to_string((*server)->port()));
  while (sleep_for(1s, stop)) service.sweep();
  exit_now(0);
}

Result<Fleet> listed_hosts(const Options& options) {
  if (options.nodes.size() < 2)
    return Error{"name two or more hosts, as HOST:PORT, on which `whichrank-fabric --listen` runs"};
  Fleet fleet;
  for (const std::string& host : options.nodes) {
    if (const auto address = http::parse_address(host); !address) return address.error();
    if (fleet.endpoints.try_emplace(host, http::Endpoint{.url = "http://" + host, .token_file = options.token_file})
            .second)
      fleet.nodes.push_back({.name = host});
    fleet.expected_ports[host] = 0;
  }
  return fleet;
}

void post_events(const kube::Api& api, const Fleet& fleet, const Json& report) {
  constexpr std::size_t kMostEventsOfAFault = 64;
  for (const Json& fault : report["faults"]) {
    const std::string message = json_string(fault, {"summary"}) + " Next: " + json_string(fault, {"next"});
    for (std::size_t i = 0; i < std::min(fault["nodes"].size(), kMostEventsOfAFault); ++i) {
      const std::string node = fault["nodes"][i];
      const kube::Reply posted = kube::post_event(api, {{.kind = "Node", .name = node, .uid = fleet.uids.at(node)},
                                                        message + format_time(wall_now()),
                                                        "FabricFault",
                                                        message});
      if (!posted.ok()) log(posted.error);
    }
  }
}

Result<int> survey(const Options& options) {
  const bool in_cluster = !options.release.empty();
  const Result<kube::Api> api = kube::Api::in_cluster();
  if (in_cluster && !api) return api.error();
  const Result<Fleet> fleet =
      in_cluster ? find_fleet(*api, options.release, options.nodes, options.switch_label) : listed_hosts(options);
  if (!fleet) return fleet.error();

  // For `kubectl whichrank fabric`, which reads both from standard output, and takes any exit code for an error.
  const bool is_piped = options.output == "lines";
  const Json report = survey_fleet(*fleet, Seconds(options.seconds), options.force, [&](const std::string& line) {
    std::fputs((line + "\n").c_str(), is_piped ? stdout : stderr);
    std::fflush(stdout);
  });
  if (in_cluster && options.events) post_events(*api, *fleet, report);
  std::fputs((options.output == "text" ? report_text(report) : dump_json(report, is_piped ? -1 : 2) + "\n").c_str(),
             stdout);
  if (std::fflush(stdout) != 0) return system_error("write", "standard output");
  return is_piped ? 0 : Outcome(report).exit_code();
}

}  // namespace
}  // namespace whichrank::fabric

int main(int argc, char** argv) {
  using namespace whichrank;
  fabric::Options options;
  CLI::App app("Tests the RDMA links between hosts. In a cluster, use `kubectl whichrank fabric`.", "whichrank-fabric");
  app.set_version_flag("--version", "whichrank-fabric " WHICHRANK_VERSION);
  app.add_option("HOST", options.nodes, "Each HOST:PORT to test; with --release, names of nodes");
  app.add_option("--listen", options.listen, "Answer tests here, until stopped")->type_name("[HOST]:PORT");
  app.add_option("--token-file", options.token_file, "A secret that the hosts share")->check(CLI::ExistingFile);
  app.add_option("--seconds", options.seconds, "Of load each way; 0 for the light test")
      ->check(CLI::Range(0.0, 5.0))
      ->capture_default_str();
  app.add_option("-o,--output", options.output)->check(CLI::IsMember({"text", "json", "lines"}))->capture_default_str();
  app.add_option("--release", options.release, "In the operator's pod: the name of the chart's objects");
  app.add_option("--switch-label", options.switch_label, "With --release: the node label that names its switch");
  app.add_flag("--force", options.force, "With --release: put busy nodes under load too");
  app.add_flag("--events", options.events, "With --release: post each fault as an Event on its nodes");
  app.footer("Exits 0 if the links work, 1 if it names a fault, and 2 if a node or link could not be tested.");
  if (const auto status = parse_flags(app, argc, argv)) return *status;

  const Result<int> status = options.release.empty() && options.token_file.empty()
                                 ? Error{"--token-file is needed; see --help"}
                             : options.listen.empty() ? fabric::survey(options)
                                                      : fabric::listen(options);
  if (!status) log(status.error().message);
  exit_now(status.value_or(2));
}
