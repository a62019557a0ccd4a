#include "cli/cluster/check_result.h"

#include <algorithm>

#include "cli/cluster/node_status.h"
#include "cli/cluster/objects.h"
#include "cli/commands/commands.h"
#include "lib/base/text.h"
#include "lib/jobs/node_check.h"

namespace whichrank::cli {

CheckResult review_check(const std::string& output, const Result<Json>& node) {
  // Without the preflight's own last line, which says whether a job may start.
  const std::string_view lines = trim(output);
  const std::string table(lines.substr(0, lines.rfind('\n') + 1));
  const auto not_checked = [&](const std::string& why) {
    return CheckResult{kExitBadInput, table + "Not checked: " + why};
  };
  if (!node) return not_checked(node.error().message);
  if (const std::string fault = confirmed_fault(*node); !fault.empty())
    return {kExitFailed, table + "Not fit: the node has a fault: " + fault};
  if (const std::string lack = lacking_hardware(*node); !lack.empty()) return {kExitFailed, table + "Not fit: " + lack};

  jobs::Equipment had = jobs::equipment_in(jobs::health_on(*node));
  had.advertised_gpus = std::max(had.advertised_gpus, gpus_on(*node));
  if (const std::string why = jobs::why_unproven(table, had, {}); !why.empty()) return not_checked(why);
  if (const std::vector<std::string> unknown = jobs::unknown_checks(table); !unknown.empty())
    return not_checked(join(unknown, ", ") + " could not see enough. The table says what to do.");
  return {kExitFine, output};
}

}  // namespace whichrank::cli
