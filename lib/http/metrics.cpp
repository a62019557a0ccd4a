#include "lib/http/metrics.h"

#include <prometheus/text_serializer.h>

#include "lib/base/daemon.h"

namespace whichrank::http {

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

std::string Metrics::text() const { return prometheus::TextSerializer().Serialize(registry_.Collect()); }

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
