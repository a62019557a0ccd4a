#include "lib/fabric/outcome.h"

#include <algorithm>
#include <array>

#include "lib/base/output.h"

namespace whichrank::fabric {
namespace {

bool has_tested_link(const Json& port) { return json_int(port, {"links"}) > 0; }

bool has_tested_all(const Json& report) {
  if (!std::ranges::all_of(json_array(report, {"ports"}), has_tested_link)) return false;
  if (report.contains("untested")) return json_array(report, {"untested"}).empty();
  // In release 0.1.0, every other note says what could not be tested.
  return std::ranges::all_of(json_array(report, {"notes"}),
                             [](const Json& note) { return json_string(note, {}) == kLightTestNote; });
}

}  // namespace

Outcome::Outcome(const Json& report) {
  if (const std::size_t faults = json_array(report, {"faults"}).size(); faults > 0) {
    word_ = Word::faulty;
    phrase_ = counted(faults, "fault") + (has_tested_all(report) ? "" : ", and not all could be tested");
  } else if (std::ranges::none_of(json_array(report, {"ports"}), has_tested_link)) {
    phrase_ = "no link could be tested";
  } else if (!has_tested_all(report)) {
    phrase_ = "unknown, because not all could be tested";
  } else {
    word_ = Word::works;
    phrase_ = "no fault";
  }
}

int Outcome::exit_code() const {
  if (word_ == Word::works) return 0;
  return word_ == Word::faulty ? 1 : 2;
}

std::string_view to_string(Outcome::Word word) {
  constexpr auto kOutcomeWords = std::to_array<std::string_view>({"unknown", "works", "faulty"});
  return kOutcomeWords.at(static_cast<std::size_t>(word));
}

}  // namespace whichrank::fabric
