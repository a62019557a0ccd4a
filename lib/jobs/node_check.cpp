#include "lib/jobs/node_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "lib/base/text.h"
#include "lib/jobs/resources.h"
#include "lib/model/finding.h"

namespace whichrank::jobs {
namespace {

constexpr std::array kHardwareChecks = {"driver",      "rdma-ports", "gpu-memory",
                                        "gpu-compute", "gpu-health", "rdma-transfer"};

struct TableRow {
  Status status = Status::unknown;
  std::string summary;

  bool is_switched_off() const { return status == Status::skip && summary == "Skipped on request."; }
  bool has_run() const { return status == Status::pass || status == Status::warn; }
};

// A row is "STATUS ID SUMMARY". The lines that continue it are indented.
std::map<std::string, TableRow> rows_of(const std::string& table) {
  std::map<std::string, TableRow> rows;
  for (const std::string& line : split(table, '\n')) {
    const std::vector<std::string> words = split(line, ' ');
    for (const Status status : {Status::pass, Status::warn, Status::fail, Status::skip, Status::unknown}) {
      if (words.size() > 2 && words[0] == to_string(status))
        rows.try_emplace(words[1], TableRow{status, printable(join({words.begin() + 2, words.end()}, " "))});
    }
  }
  return rows;
}

std::vector<std::string> checks_that_gave(Status status, const std::string& table) {
  std::vector<std::string> ids;
  for (const auto& [id, row] : rows_of(table)) {
    if (row.status == status) ids.push_back(id);
  }
  return ids;
}

}  // namespace

Json all_gpus_of(const Json& node) {
  Json gpus = Json::object();
  for (const auto& [resource, count] : json_object(node, {"status", "allocatable"}).items()) {
    if (is_gpu(resource) && parse_quantity(count) > 0) gpus[resource] = count;
  }
  return gpus;
}

Json check_pod(const Json& pod_template, const std::string& node, const Json& gpus,
               const std::vector<std::string>& arguments) {
  Json pod = json_object(pod_template, {"template"});
  pod["apiVersion"] = "v1";
  pod["kind"] = "Pod";
  // Not by nodeName: only the scheduler waits for the GPUs to be free, and lets a job take them back.
  Json term = Json::object();
  term["matchFields"].push_back({{"key", "metadata.name"}, {"operator", "In"}, {"values", Json::array({node})}});
  pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
      .push_back(term);
  Json& container = pod["spec"]["containers"][0];
  container["resources"]["limits"] = gpus;
  for (const std::string& argument : arguments) container["args"].push_back(argument);
  return pod;
}

std::vector<std::string> failed_checks(const std::string& table) { return checks_that_gave(Status::fail, table); }

std::vector<std::string> unknown_checks(const std::string& table) { return checks_that_gave(Status::unknown, table); }

std::string why_unproven(const std::string& table, const Equipment& had,
                         const std::vector<std::string>& failed_before) {
  const std::map<std::string, TableRow> rows = rows_of(table);
  if (rows.empty()) return "The preflight printed no result.";
  const auto describe = [&](const std::string& id) {
    return fmt::format("{} gave {}: {}", id, to_string(rows.at(id).status), shorten(rows.at(id).summary, 300));
  };
  const auto is_off = [&](const std::string& id) { return rows.contains(id) && rows.at(id).is_switched_off(); };
  // The level `quick` does not list every check.
  const auto was_tried = [&](const std::string& id) { return rows.contains(id) && !is_off(id); };

  for (const std::string& id : failed_before) {
    if (!rows.contains(id)) return id + " did not run.";
    if (!is_off(id) && !rows.at(id).has_run()) return describe(id);
  }
  // Whoever skips gpu-allocation says that the advertised GPUs need not exist.
  if (had.gpus > 0 || (had.advertised_gpus > 0 && !is_off("gpu-allocation"))) {
    for (const char* id : {"gpu-memory", "gpu-compute"}) {
      if (was_tried(id) && rows.at(id).status != Status::pass) return describe(id);
    }
    // A GPU that has been reset still has a warning, for the Xid in the kernel log.
    if (was_tried("gpu-health") && !rows.at("gpu-health").has_run()) return describe("gpu-health");
  }
  // With no active port rdma-ports only warns, since a job could use sockets, and rdma-transfer has nothing to test.
  const bool has_tested_a_port = rows.contains("rdma-transfer") && rows.at("rdma-transfer").has_run();
  if (was_tried("rdma-ports") && rows.at("rdma-ports").status != Status::pass && !has_tested_a_port) {
    // Only the node's history can tell a card that was never cabled from one whose port fell.
    const bool has_unrecorded_card = had.rdma_cards == 0 && rows.at("rdma-ports").status != Status::skip;
    if (had.active_ports > 0 || has_unrecorded_card) return describe("rdma-ports");
  }
  for (const char* id : kHardwareChecks) {
    if (rows.contains(id) && rows.at(id).status == Status::unknown) return describe(id);
  }
  const auto has_passed = [&](const char* id) { return rows.contains(id) && rows.at(id).status == Status::pass; };
  return std::ranges::any_of(kHardwareChecks, has_passed) ? "" : "No check of a GPU or an RDMA port passed.";
}

}  // namespace whichrank::jobs
