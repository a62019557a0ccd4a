#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>

#include <functional>
#include <memory>
#include <string>

#include "lib/base/json.h"
#include "lib/http/server.h"

namespace whichrank::http {

// One program's metrics, and the server for /metrics, /healthz and /readyz. Names get the prefix whichrank_.
class Metrics {
 public:
  prometheus::Family<prometheus::Counter>& counters(const std::string& name, const std::string& help);
  prometheus::Family<prometheus::Gauge>& gauges(const std::string& name, const std::string& help);

  // Counts, and logs unless it repeats the last trouble of its kind. `kind` is a label, so it must be a constant.
  void error(const std::string& kind, const std::string& message);

  std::string text() const;

  // For a process without a network, whose metrics another serves with `labels` added. They are not trusted, and null
  // removes them.
  Json to_json() const;
  void serve_for(const prometheus::Labels& labels, const Json& metrics);

  // Returns the port.
  Result<int> serve(const std::string& address, std::function<bool()> ready = nullptr);

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& errors_ = counters("errors_total", "Trouble of whichrank's own, by kind.");
  mutable std::mutex mutex_;
  std::map<prometheus::Labels, std::vector<prometheus::MetricFamily>> others_;
  std::map<std::string, std::string> last_error_;
  std::unique_ptr<Server> server_;
};

// Gauges that come and go with what they describe. For one thread.
class GaugeSet {
 public:
  explicit GaugeSet(prometheus::Family<prometheus::Gauge>& family) : family_(family) {}

  void set(const prometheus::Labels& labels, double value);

  // Removes those that were not set since the last call.
  void drop_others();

 private:
  prometheus::Family<prometheus::Gauge>& family_;
  std::map<prometheus::Gauge*, bool> was_set_;
};

}  // namespace whichrank::http
