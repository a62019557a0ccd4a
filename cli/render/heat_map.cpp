#include "cli/render/heat_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "cli/render/page.h"
#include "lib/base/output.h"
#include "lib/fabric/report.h"

namespace whichrank::cli {
namespace {

constexpr const char* kStyle =
    "<style>.heat{overflow-x:auto}.heat table{border-spacing:2px;border-collapse:separate;font-size:13px}"
    ".heat td,.heat th{padding:5px 10px;text-align:right;white-space:nowrap}.heat "
    "td[style]{color:#111;border-radius:3px}</style>\n";

class Grid {
 public:
  // `failed` is the share of the cell's links that did.
  void set(const std::string& row, const std::string& column, const Json& figures, double failed) {
    rows_[row][column] = {fabric::json_amount(figures, "gigabits"), fabric::json_amount(figures, "microseconds"),
                          failed};
    columns_.insert(column);
    fastest_ = std::max(fastest_, rows_[row][column].gigabits);
  }

  std::string html() const {
    std::string out = "<div class=heat><table><tr><th>";
    for (const std::string& column : columns_) out += "<th>" + escape(column);
    for (const auto& [row, cells] : rows_) {
      out += "\n<tr><th>" + escape(row);
      for (const std::string& column : columns_) out += cells.contains(column) ? cell(cells.at(column)) : "<td>";
    }
    return rows_.empty() ? "" : out + "</table></div>\n";
  }

 private:
  struct Cell {
    double gigabits = 0;
    double microseconds = 0;
    double failed = 0;
  };

  // From red to green by the share of the fastest. The text says the same, for those who cannot tell them apart.
  std::string cell(const Cell& cell) const {
    constexpr double kGreen = 120;
    const double share = cell.gigabits > 0 ? cell.gigabits / fastest_ : 1 - cell.failed;
    const std::string text = cell.gigabits > 0  ? fmt::format("{:.3g}", cell.gigabits)
                             : cell.failed == 1 ? "fails"
                                                : "works";
    return fmt::format(R"html(<td style="background:hsl({:.0f} 65% 72%)" title="{:.1f} microseconds">{})html",
                       kGreen * share * share, cell.microseconds, text);
  }

  std::map<std::string, std::map<std::string, Cell>> rows_;
  std::set<std::string> columns_;
  double fastest_ = 0;
};

}  // namespace

std::string heat_map(const Json& report) {
  std::string faults;
  for (const Json& fault : json_array(report, {"faults"})) {
    faults += fmt::format("<article><h3>{}</h3><p>{}</p></article>\n", escape(json_string(fault, {"summary"})),
                          escape(json_string(fault, {"next"})));
  }
  std::string untested;
  for (const Json& entry : json_array(report, {"untested"})) {
    untested += fmt::format("<article><h3>{}</h3><p>{}</p></article>\n", escape(fabric::untested_text(entry)),
                            escape(json_string(entry, {"next"})));
  }
  Grid ports;
  for (const Json& port : json_array(report, {"ports"})) {
    const double links = fabric::json_amount(port, "links");
    if (links > 0)
      ports.set(json_string(port, {"node"}), json_string(port, {"port"}), port,
                fabric::json_amount(port, "failed") / links);
  }
  std::map<std::string, Grid> rails;
  for (const Json& link : json_array(report, {"links"})) {
    const Json& nodes = json_array(link, {"nodes"});
    for (std::size_t end = 0; nodes.size() == 2 && end < 2; ++end) {
      rails[json_string(link, {"port"})].set(json_string(nodes[end], {}), json_string(nodes[1 - end], {}), link,
                                             json_string(link, {"trouble"}) == "none" ? 0 : 1);
    }
  }
  std::string body = kStyle + section("Faults", faults) + section("Not tested", untested) +
                     section("Each port's best link, in Gb/s", ports.html());
  for (const auto& [rail, grid] : rails) body += section("Links on " + escape(rail) + ", in Gb/s", grid.html());
  std::string notes;
  for (const Json& note : json_array(report, {"notes"})) notes += "<p>" + escape(json_string(note, {})) + "</p>\n";
  // By Outcome::Word: the heading, and its style.
  constexpr std::array<std::pair<const char*, const char*>, 3> kHeadings{
      {{"Unknown", ""}, {"No fabric fault", "good"}, {"FabricFault", "bad"}}};
  const fabric::Outcome outcome(report);
  const auto [heading, style] = kHeadings.at(static_cast<std::size_t>(outcome.word()));
  return fill_page({{"reason", heading},
                    {"state", style},
                    {"summary", fmt::format("{} in {}: {}", counted(json_int(report, {"nodes"}), "node"),
                                            counted(json_int(report, {"rounds"}), "round"), outcome.phrase())},
                    {"body", body + section("Notes", notes)}});
}

}  // namespace whichrank::cli
