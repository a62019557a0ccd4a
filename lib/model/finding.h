#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"
#include "lib/base/result.h"

namespace whichrank {

enum class Status { pass, warn, fail, skip, unknown };

// Who must act on a finding. It decides between exit codes 91 and 92.
enum class Fault { node, job };

// What one preflight check concluded.
struct Finding {
  std::string id;
  Status status = Status::unknown;
  std::string summary;
  std::string next;
  Fault fault = Fault::node;
  bool blocks = false;
  std::vector<std::string> confirms;   // ids of the diagnosis causes that this proves
  std::vector<std::string> rules_out;  // and of those that it saw to be absent
  double seconds = 0;
  Json details = Json::object();
};

struct PreflightReport {
  bool blocked = false;
  std::vector<Finding> checks;
};

std::string_view to_string(Status status);

// Some checks could not see, and the others did not apply.
bool saw_nothing(const PreflightReport& report);

Json to_json(const Finding& finding);
Json to_json(const PreflightReport& report);
Finding finding_from_json(const Json& json);
Result<PreflightReport> report_from_json(const Json& json);

}  // namespace whichrank
