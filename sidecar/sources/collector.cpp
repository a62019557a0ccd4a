#include "sidecar/sources/collector.h"

#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/model/rank_variables.h"

namespace whichrank::sidecar {
namespace {

constexpr std::size_t kBacklogBytes = 32 << 10;

std::int64_t written_at(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_mtim.tv_sec : 0;
}

}  // namespace

Collector::Collector(const Options& options, const diagnosis::Catalogue& catalogue, const std::string& pod,
                     const diagnosis::DigesterOptions& digesting, http::Metrics& metrics)
    : options_(options),
      metrics_(metrics),
      lines_(metrics.counters("log_lines_total", "Lines of output that were read.").Add({})),
      bytes_(metrics.counters("log_bytes_total", "Bytes of output that were read.").Add({})),
      digester_(catalogue, pod, digesting),
      pod_began_(written_at(options.preflight_report)),
      files_(options.logs, *this, pod_began_) {
  std::map<std::string, std::string> hints;
  for (const char* name : rank_variables()) {
    if (std::string value = environment(name); !value.empty()) hints[name] = std::move(value);
  }
  digester_.set_environment(hints);

  host::StreamSink& sink = *this;
  const auto on_restart = [this] { digester_.on_container_restart(); };
  if (!options.pod_logs.empty()) {
    output_.emplace(PodOutput::from_folder(options.pod_logs, options.containers), sink, on_restart);
  } else if (AgentLink agent = link_to_agent()) {
    output_.emplace(PodOutput::from_agent(std::move(agent), options.containers), sink, on_restart);
  }
}

void Collector::feed(std::size_t stream, std::string_view bytes) {
  digester_.set_time(wall_now());
  digester_.feed(stream, bytes);
  bytes_.Increment(static_cast<double>(bytes.size()));
  count_lines();
}

void Collector::close(std::size_t stream) {
  digester_.close(stream);
  count_lines();
}

void Collector::forget_before(WallTime epoch) {
  digester_.forget_before(epoch);
  ++version_;
}

void Collector::count_lines() {
  const std::uint64_t lines = digester_.lines();
  lines_.Increment(static_cast<double>(lines - std::exchange(counted_lines_, lines)));
  ++version_;
}

void Collector::read_preflight() {
  if (preflight_ || options_.preflight_report.empty()) return;
  const auto text = read_file(options_.preflight_report, 4 << 20);
  if (!text) return;
  auto report = report_from_json(parse_json(*text).value_or({}));
  if (!report) return metrics_.error("read", options_.preflight_report + ": " + report.error().message);
  for (Finding& finding : report->checks) {
    finding.details = Json::object();  // the report travels with every digest, in a body of limited size
    finding.summary = shorten(finding.summary, 600);
    finding.next = shorten(finding.next, 600);
  }
  preflight_ = std::make_shared<const PreflightReport>(*std::move(report));
  ++version_;
}

bool Collector::poll(Seconds wait, const std::stop_token& stop) {
  read_preflight();
  const bool more_in_files = files_.poll();
  const bool more_output = output_ && output_->poll(more_in_files ? 0 : wait.count(), stop) >= kBacklogBytes;
  return more_in_files || more_output;
}

void Collector::finish(Seconds limit) {
  const SteadyTime deadline = steady_now() + limit;
  while (poll(0s, {}) && steady_now() < deadline) {
  }
  // The runtime may still be copying a container's last words to its file.
  if (output_ && output_->is_visible() && sleep_for(200ms)) poll(0s, {});
  files_.finish();
  if (output_) output_->finish();
}

}  // namespace whichrank::sidecar
