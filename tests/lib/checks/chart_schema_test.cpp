#include <gmock/gmock.h>

#include "lib/base/file.h"
#include "lib/checks/checks.h"
#include "tests/support/paths.h"

namespace whichrank::checks {
namespace {

// Otherwise Helm would refuse a real threshold, or let a misspelt one through to stop the operator.
TEST(ChartSchema, NamesEveryCheckAndThresholdAndNoOther) {
  const Json schema = *parse_json(*read_file(test::source_path("charts/whichrank/values.schema.json")));
  const Json& listed = json_object(schema, {"properties", "preflight", "properties", "checks", "properties"});
  EXPECT_EQ(listed.size(), all_checks().size());
  for (const Check& check : all_checks()) {
    std::vector<std::string> keys = {"action"};
    for (const auto& threshold : check.defaults) keys.push_back(threshold.first);
    EXPECT_THAT(json_array(listed, {check.id, "propertyNames", "enum"}).get<std::vector<std::string>>(),
                ::testing::UnorderedElementsAreArray(keys))
        << check.id;
  }
}

}  // namespace
}  // namespace whichrank::checks
