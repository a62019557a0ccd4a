#include "lib/jobs/resources.h"

#include <cmath>
#include <cstdlib>
#include <map>

namespace whichrank::jobs {
namespace {

bool is_device(const std::string& resource) { return resource.find('/') != std::string::npos; }

bool is_gpu(const std::string& resource) {
  return is_device(resource) && (resource.find("gpu") != std::string::npos || resource.starts_with("nvidia.com/mig-") ||
                                 resource.starts_with("amd.com/cpx") || resource.starts_with("amd.com/spx"));
}

Json within_limits(const std::string& resource, Json quantity, const Json& limit_ranges) {
  for (const Json& range : json_array(limit_ranges, {})) {
    if (json_string(range, {"type"}) != "Container") continue;
    const Json& least = json_at(range, {"min", resource});
    const Json& most = json_at(range, {"max", resource});
    if (parse_quantity(least) > parse_quantity(quantity)) quantity = least;
    if (!most.is_null() && parse_quantity(most) < parse_quantity(quantity)) quantity = most;
  }
  return quantity;
}

}  // namespace

std::optional<double> parse_quantity(const Json& quantity) {
  if (quantity.is_number()) return quantity.get<double>();
  const std::string text = json_string(quantity, {});
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (end == text.c_str() || !std::isfinite(number)) return std::nullopt;
  const std::string_view unit = end;
  if (unit.empty()) return number;
  if (unit == "m") return number / 1000;
  const bool binary = unit.size() == 2 && unit[1] == 'i';
  const std::size_t power = std::string_view(binary ? "KMGTPE" : "kMGTPE").find(unit[0]);
  if (power == std::string_view::npos || (!binary && unit.size() != 1)) return std::nullopt;
  return number * std::pow(binary ? 1024 : 1000, power + 1);
}

double gpus_of(const Json& container) {
  double count = static_cast<double>(json_array(container, {"resources", "claims"}).size());
  for (const auto& [resource, quantity] : json_object(container, {"resources", "limits"}).items()) {
    if (is_gpu(resource)) count += parse_quantity(quantity).value_or(0);
  }
  for (const Json& variable : json_array(container, {"env"})) {
    if (json_string(variable, {"name"}) != "NVIDIA_VISIBLE_DEVICES") continue;
    const std::string value = json_string(variable, {"value"});
    if (!value.empty() && value != "none" && value != "void") count = std::max(count, 1.0);
  }
  return count;
}

Json preflight_resources(const Json& pod, const Json& main, const Json& limit_ranges) {
  Json resources = json_object(main, {"resources"});
  resources.erase("claims");
  std::map<std::string, double> devices;
  for (const Json& container : json_array(pod, {"spec", "containers"})) {
    for (const auto& [resource, quantity] : json_object(container, {"resources", "limits"}).items()) {
      if (!is_device(resource)) continue;
      const double count = parse_quantity(quantity).value_or(0);
      // The device plugin may refuse more than one slice of a shared GPU to a container.
      devices[resource] =
          resource.ends_with(".shared") ? std::max(devices[resource], count) : devices[resource] + count;
    }
    for (const Json& claim : json_array(container, {"resources", "claims"})) {
      Json& claims = resources["claims"];
      if (std::find(claims.begin(), claims.end(), claim) == claims.end()) claims.push_back(claim);
    }
  }
  for (const auto& [resource, count] : devices) {
    resources["limits"][resource] = within_limits(resource, std::to_string(std::llround(count)), limit_ranges);
    resources["requests"][resource] = resources["limits"][resource];
  }
  return resources;
}

Json sidecar_resources(const Json& pod, const Json& main, const Json& wanted, const Json& limit_ranges) {
  Json resources = Json::object();
  // The containers' requests must fit within the pod's own, which we cannot raise.
  if (!json_object(pod, {"spec", "resources"}).empty()) return resources;
  for (const char* side : {"requests", "limits"}) {
    for (const auto& [resource, quantity] : json_object(wanted, {}).items()) {
      if (json_at(main, {"resources", side, resource}).is_null()) continue;
      resources[side][resource] = within_limits(resource, quantity, limit_ranges);
    }
  }
  return resources;
}

}  // namespace whichrank::jobs
