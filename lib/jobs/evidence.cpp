#include "lib/jobs/evidence.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/jobs/container.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

// PyTorch has renamed its settings, so one setting may have two names. A user who sets either has chosen.
struct Setting {
  std::vector<std::string> names;
  std::string value;
};

const std::vector<Setting>& free_settings() {
  static const std::vector<Setting> settings = {
      {{"NCCL_DEBUG"}, "WARN"},
      {{"TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"}, "2000"},
      {{"TORCH_NCCL_DUMP_ON_TIMEOUT"}, "1"},
      {{"TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}, std::string(kEvidenceFolder) + "/trace_"},
      {{kPipeSetting}, kPipeStem}};
  return settings;
}

bool is_declared(const Json& pod, const std::string& name) {
  std::string declared = json_string(pod, {"metadata", "annotations", names::kEnvironmentAnnotation});
  std::replace(declared.begin(), declared.end(), ';', '\n');
  const std::vector<std::string> lines = split(declared, '\n');
  return std::any_of(lines.begin(), lines.end(), [&](const std::string& line) { return line.starts_with(name + "="); });
}

// `env` beats `envFrom`, whose content we do not read.
bool may_come_from_source(const Json& container, const std::string& name) {
  const Json& sources = json_array(container, {"envFrom"});
  return std::any_of(sources.begin(), sources.end(),
                     [&](const Json& source) { return name.starts_with(json_string(source, {"prefix"})); });
}

}  // namespace

EvidenceSettings evidence_settings(const Json& pod, const Json& container, bool with_pipes) {
  const std::string choice = json_string(pod, {"metadata", "annotations", names::kEvidenceAnnotation});
  EvidenceSettings evidence;
  if (choice == "disabled") return evidence;
  for (const Setting& setting : free_settings()) {
    const bool is_pipe = setting.value == kPipeStem;
    if (is_pipe && !with_pipes) continue;
    const auto any_name = [&](const auto& test) {
      return std::any_of(setting.names.begin(), setting.names.end(), test);
    };
    if (any_name([&](const std::string& name) {
          return !variable_of(container, name).is_null() || is_declared(pod, name);
        })) {
      continue;
    }
    if (choice != "enabled" &&
        any_name([&](const std::string& name) { return may_come_from_source(container, name); })) {
      evidence.held_back = true;
      continue;
    }
    for (const std::string& name : setting.names)
      evidence.variables.push_back({{"name", name}, {"value", setting.value}});
    (is_pipe ? evidence.pipes_in_folder : evidence.dumps_to_folder) |= setting.value.starts_with(kEvidenceFolder);
  }
  return evidence;
}

}  // namespace whichrank::jobs
