#include "lib/jobs/resources.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <map>

namespace whichrank::jobs {
namespace {

// What HAMi, and Volcano's plugin that is built on it, call a share of a GPU.
constexpr std::array kHamiResources = {"/gpumem", "/gpucores", "/vgpu-"};

}  // namespace

bool is_gpu(const std::string& resource) {
  return is_device(resource) && (resource.find("gpu") != std::string::npos || resource.starts_with("nvidia.com/mig-") ||
                                 resource.starts_with("amd.com/cpx") || resource.starts_with("amd.com/spx"));
}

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

bool is_device(const std::string& resource) { return resource.find('/') != std::string::npos; }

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

bool has_gpu_limit(const Json& container) {
  for (const auto& [resource, quantity] : json_object(container, {"resources", "limits"}).items()) {
    if (is_gpu(resource) && parse_quantity(quantity) > 0) return true;
  }
  return false;
}

bool uses_hami(const Json& pod) {
  if (json_string(pod, {"spec", "schedulerName"}).starts_with("hami")) return true;
  for (const Json& container : json_array(pod, {"spec", "containers"})) {
    for (const auto& limit : json_object(container, {"resources", "limits"}).items()) {
      const auto is_named = [&](const char* part) { return limit.key().find(part) != std::string::npos; };
      if (std::ranges::any_of(kHamiResources, is_named)) return true;
    }
  }
  return false;
}

Result<Json> preflight_resources(const Json& pod, const Json& main, const NamespaceLimits& limits) {
  Json resources = json_object(main, {"resources"});
  resources.erase("claims");
  for (const Json& container : json_array(pod, {"spec", "containers"})) {
    for (const Json& claim : json_array(container, {"resources", "claims"})) {
      Json& claims = resources["claims"];
      if (std::find(claims.begin(), claims.end(), claim) == claims.end()) claims.push_back(claim);
    }
  }
  if (!uses_hami(pod)) return resources;
  return without_devices(std::move(resources), main, limits);
}

Result<Json> without_devices(Json resources, const Json& main, const NamespaceLimits& limits) {
  std::map<std::string, ContainerBounds> all_bounds = container_bounds(limits);
  for (const auto& [resource, quantity] : json_object(main, {"resources", "limits"}).items()) {
    if (!is_device(resource)) continue;
    const ContainerBounds& bounds = all_bounds[resource];
    if (bounds.has_ratio || !bounds.least.is_null()) {
      return Error{"a LimitRange would make the preflight take the job's share of " + resource};
    }
    for (const char* side : {"requests", "limits"}) {
      resources[side][resource] = "0";
      if (!bounds.has_default_limit) resources[side].erase(resource);
    }
  }
  return resources;
}

}  // namespace whichrank::jobs
