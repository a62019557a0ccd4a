#include "lib/base/json.h"

#include <gmock/gmock.h>

#include "lib/model/finding.h"
#include "lib/model/peer.h"

namespace whichrank {
namespace {

TEST(Json, RefusesDeepNestingButNotBracketsInStrings) {
  EXPECT_THAT(parse_json(std::string(100000, '[')).error().message, ::testing::HasSubstr("nested"));
  EXPECT_TRUE(parse_json("\"\\\"" + std::string(1000, '[') + "\""));
}

TEST(Json, WrongTypesGiveTheFallback) {
  const Json json = *parse_json(R"({"a": {"b": 1}, "c": "text"})");
  EXPECT_EQ(json_int(json, {"a", "b"}), 1);
  EXPECT_EQ(json_int(json, {"c", "b"}, 7), 7);
  EXPECT_EQ(json_string(json, {"a"}, "none"), "none");
  EXPECT_TRUE(json_array(json, {"c"}).empty());
}

TEST(Json, AReportSurvivesTheRoundTrip) {
  const PreflightReport report{
      true, {{"acs", Status::fail, "why", "do", Fault::job, true, {"acs-enabled"}, {"firmware"}, 0.5, {{"k", 1}}}}};
  EXPECT_EQ(to_json(*report_from_json(to_json(report))), to_json(report));
  EXPECT_FALSE(report_from_json(Json::array()));
}

TEST(Json, PeersSurviveTheRoundTrip) {
  const PeerGroup group{"ns", {"p", "u", "n", "h", "i", "b", "c", "1", true, true, true, {{"driver", "535"}}}, {{"q"}}};
  EXPECT_EQ(to_json(peer_group_from_json(to_json(group))), to_json(group));
}

}  // namespace
}  // namespace whichrank
