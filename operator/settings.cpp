#include "operator/settings.h"

#include "lib/checks/config.h"
#include "lib/jobs/resources.h"

namespace whichrank::op {
namespace {

void read_number(const Json& values, JsonPath path, double& number, double unit = 1) {
  if (const Json& value = json_at(values, path); value.is_number()) number = value.get<double>() * unit;
}

void read_time(const Json& values, JsonPath path, Seconds& time, Seconds unit) {
  if (const Json& value = json_at(values, path); value.is_number()) time = value.get<double>() * unit;
}

}  // namespace

Settings settings_from_json(const Json& values) {
  Settings settings;
  settings.name = json_string(values, {"name"}, settings.name);
  settings.kube_namespace = json_string(values, {"namespace"});
  settings.issue_certificates = !json_bool(values, {"certificates", "certManager"});
  read_time(values, {"certificates", "lifetimeSeconds"}, settings.certificate_lifetime, 1s);
  read_time(values, {"operator", "diagnosisHours"}, settings.jobs.diagnosis_lifetime, 1h);
  read_time(values, {"stalls", "alarmSeconds"}, settings.jobs.alarm_seconds, 1s);
  const std::string ending = json_string(values, {"stalls", "end"});
  if (ending == "annotated") settings.jobs.ending = JobPolicy::Ending::annotated;
  if (ending == "always") settings.jobs.ending = JobPolicy::Ending::always;
  read_number(values, {"operator", "writesPerSecond"}, settings.writes_per_second);

  NodePolicy& nodes = settings.nodes;
  nodes.taint = json_bool(values, {"nodes", "taint"});
  read_number(values, {"nodes", "maxTaintedPercent"}, nodes.taint_share, 0.01);
  read_number(values, {"nodes", "breakerPercent"}, nodes.breaker_share, 0.01);
  nodes.breaker_nodes = json_int(values, {"nodes", "breakerNodes"}, nodes.breaker_nodes);
  nodes.steer_retries = json_bool(values, {"nodes", "steerRetries"}, true);
  nodes.drain = json_bool(values, {"nodes", "drain"});
  nodes.repair_job = json_at(values, {"nodes", "repairJob"});
  nodes.remediation = json_at(values, {"nodes", "remediationTemplate"});
  nodes.most_repairs = json_int(values, {"nodes", "maxRepairs"}, nodes.most_repairs);
  read_time(values, {"nodes", "settleSeconds"}, nodes.settle_time, 1s);
  read_time(values, {"nodes", "stepSeconds"}, nodes.step_time, 1s);
  read_time(values, {"nodes", "checkIdleHours"}, nodes.idle_check_interval, 1h);

  jobs::InjectionSettings& injection = settings.injection;
  injection.image = json_string(values, {"image"});
  injection.rocm_image = json_string(values, {"rocmImage"});
  if (!json_bool(values, {"pull", "tenantsCanPull"})) {
    for (const Json& secret : json_array(values, {"pull", "pullSecrets"})) {
      injection.pull_secrets.push_back(json_string(secret, {"name"}));
    }
  }
  Json config = json_object(values, {"preflight"});
  injection.network_seconds = json_int(config, {"networkSeconds"}, injection.network_seconds);
  config.erase("networkSeconds");
  injection.preflight_config = dump_json(config);  // JSON is YAML
  injection.rules = json_string(values, {"rules"});
  injection.add_evidence = json_bool(values, {"sidecar", "addEvidenceSettings"}, true);
  injection.quote_logs = json_bool(values, {"sidecar", "quoteLogs"}, true);
  injection.ras = json_string(values, {"sidecar", "ras"}, injection.ras);
  injection.detect_stalls = json_bool(values, {"stalls", "detect"}, true);
  injection.nccl_plugin = jobs::plugin_mode_named(json_string(values, {"stalls", "ncclPlugin"}), injection.nccl_plugin);
  injection.metrics_port = json_int(values, {"sidecar", "metricsPort"}, injection.metrics_port);
  injection.always_add_volume = json_string(values, {"sidecar", "addVolume"}) == "always";
  injection.sidecar.wanted.update(json_object(values, {"sidecar", "resources"}));
  const std::string add_requests = json_string(values, {"sidecar", "addRequests"});
  if (add_requests == "never") injection.sidecar.add_requests = jobs::AddRequests::never;
  if (add_requests == "always") injection.sidecar.add_requests = jobs::AddRequests::always;
  return settings;
}

Result<> check_settings(const Settings& settings) {
  constexpr double kLeastSidecarCpu = 0.01;  // the kernel's smallest quota
  const jobs::InjectionSettings& injection = settings.injection;
  const NodePolicy& nodes = settings.nodes;
  if (nodes.drain && !nodes.taint) return Error{"nodes.drain needs nodes.taint"};
  if (nodes.repairs() && !nodes.drain) return Error{"a repair needs nodes.drain"};
  if (!nodes.repair_job.empty() && !nodes.remediation.empty())
    return Error{"set nodes.repairJob or nodes.remediationTemplate, not both"};
  if (injection.image.empty()) return Error{"image is not set"};
  if (const auto config = checks::parse_config(injection.preflight_config, "preflight"); !config) return config.error();
  if (jobs::parse_quantity(json_at(injection.sidecar.wanted, {"cpu"})) < kLeastSidecarCpu) {
    return Error{"sidecar.resources.cpu must be at least 10m"};
  }
  if (jobs::parse_quantity(json_at(injection.sidecar.wanted, {"memory"})) < jobs::kLeastSidecarMemory) {
    return Error{"sidecar.resources.memory must be at least 32Mi"};
  }
  return {};
}

}  // namespace whichrank::op
