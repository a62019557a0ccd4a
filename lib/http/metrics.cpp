#include "lib/http/metrics.h"

#include <prometheus/text_serializer.h>

#include <algorithm>

#include "lib/base/daemon.h"
#include "lib/base/text.h"

namespace whichrank::http {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.front() != '_' && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == name.npos;
}

MetricFamily family_from(const Json& json, const prometheus::Labels& added) {
  MetricFamily family{.name = json_string(json, {"name"}),
                      .help = printable(json_string(json, {"help"})),
                      .type = json_bool(json, {"counter"}) ? MetricType::Counter : MetricType::Gauge};
  std::erase(family.help, '\\');
  for (const Json& sample : json_array(json, {"samples"})) {
    const Json& value = json_at(sample, {"value"});
    if (!value.is_number()) continue;
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.counter.value = metric.gauge.value = value.get<double>();
    for (const auto& [name, text] : json_object(sample, {"labels"}).items()) {
      if (is_plain_name(name) && !added.contains(name)) metric.label.push_back({name, json_string(text, {})});
    }
    for (const auto& [name, text] : added) metric.label.push_back({name, text});
  }
  return family;
}

}  // namespace

prometheus::Family<prometheus::Counter>& Metrics::counters(const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name("whichrank_" + name).Help(help).Register(registry_);
}

prometheus::Family<prometheus::Gauge>& Metrics::gauges(const std::string& name, const std::string& help) {
  return prometheus::BuildGauge().Name("whichrank_" + name).Help(help).Register(registry_);
}

void Metrics::error(const std::string& kind, const std::string& message) {
  errors_.Add({{"kind", kind}}).Increment();
  const std::lock_guard lock(mutex_);
  if (last_error_[kind] != message) log(message);
  last_error_[kind] = message;
}

std::string Metrics::text() const {
  std::vector<MetricFamily> all = registry_.Collect();
  const std::lock_guard lock(mutex_);
  for (const auto& [labels, families] : others_) {
    for (const MetricFamily& family : families) {
      auto same = std::ranges::find(all, family.name, &MetricFamily::name);
      if (same == all.end()) same = all.insert(same, {.name = family.name, .help = family.help, .type = family.type});
      same->metric.insert(same->metric.end(), family.metric.begin(), family.metric.end());
    }
  }
  return prometheus::TextSerializer().Serialize(all);
}

Json Metrics::to_json() const {
  Json families = Json::array();
  for (const MetricFamily& family : registry_.Collect()) {
    const bool is_counter = family.type == MetricType::Counter;
    Json& json = families.emplace_back(Json{{"name", family.name}, {"help", family.help}, {"counter", is_counter}});
    for (const prometheus::ClientMetric& metric : family.metric) {
      Json& sample = json["samples"].emplace_back();
      sample["value"] = is_counter ? metric.counter.value : metric.gauge.value;
      for (const auto& [name, value] : metric.label) sample["labels"][name] = value;
    }
  }
  return families;
}

void Metrics::serve_for(const prometheus::Labels& labels, const Json& metrics) {
  std::vector<MetricFamily> families;
  for (const Json& json : json_array(metrics, {})) {
    MetricFamily family = family_from(json, labels);
    if (family.name.starts_with("whichrank_") && is_plain_name(family.name)) families.push_back(std::move(family));
  }
  const std::lock_guard lock(mutex_);
  others_.erase(labels);
  if (!families.empty()) others_.emplace(labels, std::move(families));
}

Result<int> Metrics::serve(const std::string& address, std::function<bool()> ready) {
  const ServerOptions options{.address = address, .max_connections = 32, .max_per_source = 8, .replaces_waiting = true};
  auto server = Server::start(options, [this, is_ready = std::move(ready)](const Request& request) {
    if (request.path == "/metrics") return Response{200, text(), "text/plain; version=0.0.4"};
    if (request.path == "/readyz" && is_ready && !is_ready()) return Response::text(503, "not ready");
    if (request.path == "/readyz" || request.path == "/healthz") return Response::text(200, "ok");
    return Response::text(404, "try /metrics");
  });
  if (!server) return server.error();
  server_ = *std::move(server);
  return server_->port();
}

void GaugeSet::set(const prometheus::Labels& labels, double value) {
  prometheus::Gauge& gauge = family_.Add(labels, value);
  gauge.Set(value);
  was_set_[&gauge] = true;
}

void GaugeSet::drop_others() {
  for (auto entry = was_set_.begin(); entry != was_set_.end();) {
    const bool keep = std::exchange(entry->second, false);
    if (!keep) family_.Remove(entry->first);
    entry = keep ? std::next(entry) : was_set_.erase(entry);
  }
}

}  // namespace whichrank::http
