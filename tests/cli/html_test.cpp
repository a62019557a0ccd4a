#include "cli/render/html.h"

#include <gmock/gmock.h>

#include "cli/render/heat_map.h"

namespace whichrank::cli {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Html, KeepsEveryTextAsText) {
  const std::string attack = "\"><script>{{body}}\x1b[2J</script>";
  const Evidence evidence{.source = attack, .text = attack, .pod = attack};
  const Verdict verdict{.reason = attack,
                        .summary = attack,
                        .next = attack,
                        .culprits = {{{}, attack, attack}},
                        .causes = {{attack, CauseStatus::possible, attack, attack}},
                        .evidence = {evidence},
                        .notes = {attack},
                        .timeline = {evidence},
                        .waiting_code = attack,
                        .culprit_last_lines = {attack}};
  const std::string page = to_html(verdict);
  EXPECT_THAT(page, Not(HasSubstr("<script")));
  EXPECT_THAT(page, HasSubstr("&#34;&#62;&#60;script&#62;{{body}}&#60;/script&#62;"));
  EXPECT_THAT(to_text(verdict), Not(HasSubstr("\x1b")));
}

TEST(Html, StaysSmallAndMarksTheCulpritAmongManyRanks) {
  const std::string page = to_html({.reason = "CollectiveTimeout",
                                    .culprits = {{9001}},
                                    .world_size = 16384,
                                    .waiting = RankSet::parse("0-9000,9002-16000")});
  EXPECT_LT(page.size(), 32 << 10);
  EXPECT_THAT(page, HasSubstr("<title>rank 9001: culprit</title></circle>"));
  EXPECT_THAT(page, HasSubstr("no evidence<td class=count>383<td>16001-16383"));
}

TEST(Html, StacksAndTheHeatMapKeepUsersTextAsText) {
  const std::string stacks =
      cli::to_html({.reason = "CollectiveStalled", .stacks = {{.count = 2, .where = "in <b>", .frames = {"<i>"}}}});
  EXPECT_THAT(stacks, testing::ContainsRegex("Stacks.*2 processes.*in &#60;b&#62;.*&#60;i&#62;"));
  const std::string map =
      cli::heat_map(*parse_json(R"({"ports": [{"node": "<script>", "port": "a", "links": 2, "failed": 2}]})"));
  EXPECT_THAT(map, testing::ContainsRegex("&#60;script&#62;<td[^>]*>fails"));
  EXPECT_THAT(cli::heat_map(*parse_json(R"({"ports": [{"links": 1}], "untested": [{"nodes": ["<script>"]}]})")),
              testing::AllOf(HasSubstr("Not tested: &#60;script"), Not(HasSubstr("No fabric fault"))));
}

}  // namespace
}  // namespace whichrank::cli
