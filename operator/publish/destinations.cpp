#include "operator/publish/destinations.h"

#include <cctype>
#include <ranges>

#include "lib/base/file.h"

namespace whichrank::op {
namespace {

// As operator-deployment.yaml names it.
std::string url_variable(const std::string& destination) {
  std::string name = "WHICHRANK_NOTIFY_URL_";
  for (const unsigned char c : destination) name += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return name;
}

}  // namespace

Destinations::Destinations(const TeamLimits& limits, const Teams& teams, http::Metrics& metrics, double interval)
    : teams_(teams), cluster_(environment("WHICHRANK_NOTIFY_URL"), metrics, interval) {
  for (const std::string& name : std::views::keys(limits.destinations))
    named_.try_emplace(name, environment(url_variable(name).c_str()), metrics, interval, name);
}

void Destinations::send(const Json& diagnosis_object) {
  cluster_.send(diagnosis_object);
  const auto chosen = named_.find(teams_.of(json_string(diagnosis_object, {"metadata", "namespace"})).destination);
  if (chosen != named_.end()) chosen->second.send(diagnosis_object);
}

}  // namespace whichrank::op
