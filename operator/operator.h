#pragma once

#include <stop_token>
#include <string>

#include "operator/settings.h"

namespace whichrank::op {

struct Addresses {
  std::string pods = ":8443";
  std::string webhook = ":9443";
  std::string metrics = ":8080";
};

// Runs until asked to stop. By then each of its threads has ended.
Result<> run(const Settings& settings, const Addresses& addresses, const std::stop_token& stop);

}  // namespace whichrank::op
