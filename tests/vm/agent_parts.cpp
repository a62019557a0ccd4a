// The agent's own classes without a cluster, for tests/vm/agent. It answers each line of its input with one of JSON.
#include <iostream>

#include "agent/node_monitor.h"
#include "agent/pod_stacks.h"
#include "lib/base/text.h"
#include "lib/probes/fabric_service.h"

namespace whichrank::agent {
namespace {

// The node's ports with themselves, by the three calls that the operator makes.
Json test_own_ports(probes::FabricService& service) {
  const Json opened = service.handle(fabric::kOpenPath, Json::object(), "").body;
  const Json answered = service.handle(fabric::kAnswerPath, opened, "").body;
  const Json measured = service.handle(fabric::kRunPath, {{"id", opened["id"]}, {"peer", answered}}, "").body;
  service.handle(fabric::kClosePath, answered, "");
  return measured;
}

void serve(const std::string& root) {
  NodeMonitor monitor(root, 0s);
  probes::FabricService service(root, [&] { return monitor.facts(); });
  PodStacks stacks({});
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<std::string> words = split(line, ' ');
    Json answer;
    if (words.at(0) == "facts") answer = to_json(monitor.facts());
    if (words.at(0) == "links") answer = test_own_ports(service);
    if (words.at(0) == "report")
      answer = to_json(monitor.report(monitor.facts(), monitor.judge(monitor.facts(), steady_now())));
    if (words.at(0) == "stacks") answer = to_json(stacks.read(words.at(1), {}).value_or(Activity()));
    std::cout << dump_json(answer) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace whichrank::agent

int main(int argc, char** argv) { whichrank::agent::serve(argc > 1 ? argv[1] : "/"); }
