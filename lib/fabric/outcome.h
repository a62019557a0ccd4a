#pragma once

#include <string>

#include "lib/base/json.h"

namespace whichrank::fabric {

// Nodes or links that should have been tested, and were not.
struct Untested {
  std::vector<std::string> nodes;
  std::string summary;  // why
  std::string next;
};

// The note of a report whose links were all tested, though some without load.
inline constexpr const char* kLightTestNote =
    "Nodes that run GPU pods got the light test, which measures no bandwidth; see --force.";

// What a report shows of the links as a whole. The text, the page and the exit code all follow from it.
class Outcome {
 public:
  enum class Word { unknown, works, faulty };

  // Also of a report of release 0.1.0, which has no list of what was not tested.
  explicit Outcome(const Json& report);

  Word word() const { return word_; }
  // "no fault", "2 faults", "unknown, because ..."
  const std::string& phrase() const { return phrase_; }
  int exit_code() const;

 private:
  Word word_ = Word::unknown;
  std::string phrase_;
};

std::string_view to_string(Outcome::Word word);

}  // namespace whichrank::fabric
