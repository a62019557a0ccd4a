#include "sidecar/collector.h"

#include "lib/host/daemon.h"
#include "lib/jobs/settings.h"
#include "lib/kube/pod_link.h"
#include "lib/model/clock.h"
#include "lib/model/text.h"
#include "sidecar/ras.h"

namespace whichrank::sidecar {
namespace {

constexpr std::size_t kMaxDumpBytes = 16 << 20;
constexpr std::size_t kMaxDumps = 256;
constexpr std::size_t kBacklogBytes = 32 << 10;
constexpr double kLongPollSeconds = 2;

std::int64_t written_at(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_mtim.tv_sec : 0;
}

}  // namespace

Collector::Collector(const Options& options, const diagnosis::Catalogue& catalogue, const std::string& pod,
                     kube::Metrics& metrics)
    : options_(options),
      metrics_(metrics),
      lines_(metrics.counters("log_lines_total", "Lines of output that were read.").Add({})),
      bytes_(metrics.counters("log_bytes_total", "Bytes of output that were read.").Add({})),
      digester_(catalogue, pod, {.quote = options.quote}),
      pod_began_(written_at(options.preflight_report)),
      files_(options.logs, *this, pod_began_) {
  std::map<std::string, std::string> hints;
  for (const char* name : jobs::kRankSettings) {
    if (std::string value = host::environment(name); !value.empty()) hints[name] = std::move(value);
  }
  digester_.set_environment(hints);

  host::StreamSink& sink = *this;
  if (!options.pod_logs.empty()) {
    output_.emplace(PodOutput::from_folder(options.pod_logs, options.containers), sink);
  } else if (const auto agent = kube::own_service("WHICHRANK_AGENT")) {
    output_.emplace(PodOutput::from_agent(*agent, options.containers), sink);
  }
}

void Collector::feed(std::size_t stream, std::string_view bytes) {
  digester_.feed(stream, bytes);
  bytes_.Increment(static_cast<double>(bytes.size()));
  note_progress();
}

void Collector::close(std::size_t stream) {
  digester_.close(stream);
  note_progress();
}

void Collector::note_progress() {
  const std::uint64_t lines = digester_.lines();
  lines_.Increment(static_cast<double>(lines - std::exchange(counted_lines_, lines)));
  ++revision_;
}

void Collector::add_report(const std::string& name, const Result<std::string>& content, const std::string& kind) {
  const Result<> added = content ? digester_.add_report(name, *content) : Result<>(content.error());
  if (!added) return metrics_.trouble(kind, name + ": " + added.error().message);
  ++revision_;
  ++reports_;
}

// PyTorch overwrites a dump in place, so one is read only when it has stopped changing.
void Collector::read_dumps(bool writers_gone) {
  for (const std::string& pattern : options_.dumps) {
    for (const std::string& path : host::expand_glob(pattern)) {
      struct stat status{};
      if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) continue;
      if (status.st_mtim.tv_sec < pod_began_) continue;
      if (dumps_.size() == kMaxDumps && !dumps_.contains(path)) continue;
      const Version now{status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
      Dump& dump = dumps_[path];
      const bool settled = std::exchange(dump.seen, now) == now || writers_gone;
      if (!settled || std::exchange(dump.read, now) == now) continue;
      add_report(path.substr(path.rfind('/') + 1), host::read_file(path, kMaxDumpBytes), "dump");
    }
  }
}

void Collector::read_preflight() {
  if (preflight_ || options_.preflight_report.empty()) return;
  const auto text = host::read_file(options_.preflight_report, 4 << 20);
  if (!text) return;
  auto report = report_from_json(parse_json(*text).value_or({}));
  if (!report) return metrics_.trouble("read", options_.preflight_report + ": " + report.error().message);
  preflight_ = *std::move(report);
  auto& statuses = metrics_.gauges("preflight_check", "1 for the status that each preflight check gave.");
  for (Finding& finding : preflight_->checks) {
    finding.details = Json::object();  // the report travels with every digest, in a body of limited size
    finding.summary = shorten(finding.summary, 600);
    finding.next = shorten(finding.next, 600);
    statuses.Add({{"check", finding.id}, {"status", std::string(to_string(finding.status))}}).Set(1);
  }
  ++revision_;
}

void Collector::ask_ras_once() {
  // Every process gives the same job-wide report, so a few pods are enough to ask.
  const std::string index = host::environment("PET_NODE_RANK") + " " + host::environment("JOB_COMPLETION_INDEX");
  const std::vector<std::string> indices = split(index, ' ');
  if (!indices.empty() && parse_int(indices.front()).value_or(0) >= 4) return;
  if (options_.ras_address.empty() || std::exchange(ras_asked_, true)) return;
  ras_ = std::async(std::launch::async, ask_ras, options_.ras_address, ras_stop_.get_token());
}

bool Collector::read(double wait, const std::stop_token& stop) {
  read_preflight();
  const bool more_in_files = files_.poll();
  const bool more_output = output_ && output_->poll(more_in_files ? 0 : wait, stop) >= kBacklogBytes;
  if (ras_.valid() && ras_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    add_report("ras", ras_.get(), "ras");
  }
  return more_in_files || more_output;
}

bool Collector::poll(const std::stop_token& stop) {
  const bool more = read(kLongPollSeconds, stop);
  read_dumps(false);
  return more;
}

void Collector::finish(double seconds) {
  const double deadline = steady_seconds() + seconds;
  ras_stop_.request_stop();
  while (read(0, {}) && steady_seconds() < deadline) {
  }
  // The runtime may still be copying a container's last words to its file.
  if (output_ && output_->is_visible() && host::pause(0.2)) read(0, {});
  read_dumps(true);
  files_.finish();
  if (output_) output_->finish();
}

}  // namespace whichrank::sidecar
