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
  std::map<std::string, ContainerBounds> all_bounds = container_bounds(limits);
  const bool takes_devices = !uses_hami(pod);
  for (const auto& [resource, count] : devices) {
    const ContainerBounds& bounds = all_bounds[resource];
    if (!takes_devices && (bounds.has_ratio || !bounds.least.is_null())) {
      return Error{"a LimitRange would make the preflight take the job's share of " + resource};
    }
    for (const char* side : {"requests", "limits"}) {
      resources[side][resource] = bounds.clamp(std::to_string(takes_devices ? std::llround(count) : 0));
      if (!takes_devices && !bounds.has_default_limit) resources[side].erase(resource);
    }
  }
  return resources;
}

}  // namespace whichrank::jobs
