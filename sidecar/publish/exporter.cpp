#include "sidecar/publish/exporter.h"

#include "lib/base/daemon.h"
#include "lib/base/file.h"
#include "lib/host/logs/log_files.h"

namespace whichrank::sidecar {
namespace {

// ibv_wc_status, without its prefix.
constexpr std::array kCompletionStatuses = {
    "SUCCESS",          "LOC_LEN_ERR",       "LOC_QP_OP_ERR",     "LOC_EEC_OP_ERR",
    "LOC_PROT_ERR",     "WR_FLUSH_ERR",      "MW_BIND_ERR",       "BAD_RESP_ERR",
    "LOC_ACCESS_ERR",   "REM_INV_REQ_ERR",   "REM_ACCESS_ERR",    "REM_OP_ERR",
    "RETRY_EXC_ERR",    "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",  "REM_INV_RD_REQ_ERR",
    "REM_ABORT_ERR",    "INV_EECN_ERR",      "INV_EEC_STATE_ERR", "FATAL_ERR",
    "RESP_TIMEOUT_ERR", "GENERAL_ERR"};

void raise_to(prometheus::Counter& counter, double total) { counter.Increment(std::max(total - counter.Value(), 0.0)); }

std::string transport_label(const std::string& chosen) {
  for (const char* known : {"IB", "Socket", "EFA"}) {
    if (chosen == known) return known;
  }
  return "other";
}

}  // namespace

bool has_active_rdma_port(const std::string& root) {
  const auto is_active = [](const std::string& state) { return read_file(state).value_or("").starts_with("4:"); };
  return std::ranges::any_of(host::expand_glob(root + "/sys/class/infiniband/*/ports/*/state"), is_active);
}

bool has_fallen_back(const Digest& digest, bool has_rdma) {
  const bool is_whole_job = digest.world_size && digest.ranks.size() >= *digest.world_size;
  return digest.transport == "Socket" && has_rdma && !is_whole_job;
}

Exporter::Exporter(http::Metrics& metrics)
    : diagnosis_(metrics.gauges("diagnosis", "1 for the current diagnosis.")),
      since_progress_(metrics.gauges("seconds_since_progress", "Since the job was last seen to move.")),
      straggler_(metrics.gauges("straggler_rank", "The rank that the others keep waiting for.")),
      transport_(metrics.gauges("transport", "1 for the network transport that NCCL chose.")),
      checks_(metrics.gauges("preflight_check", "1 for the status that each preflight check gave.")),
      check_seconds_(metrics.gauges("preflight_check_seconds", "How long each preflight check took.")),
      stalled_(metrics.gauges("stalled", "1 while ranks wait and nothing moves, as in a checkpoint.").Add({})),
      alarm_(metrics.gauges("stall_alarm", "1 while a stall has lasted too long to be a pause.").Add({})),
      longest_pause_(metrics.gauges("longest_pause_seconds", "The longest stall that the job came back from.").Add({})),
      socket_fallback_(metrics.gauges("socket_fallback", "1 if NCCL uses sockets on a node with RDMA.").Add({})),
      stalls_(metrics.counters("stalls_total", "How often ranks have waited while nothing moved.").Add({})),
      paused_(metrics.counters("pause_seconds_total", "Time in stalls that the job came back from.").Add({})),
      rdma_errors_(metrics.counters("rdma_errors_total", "Failed RDMA work requests in the job's output.")) {}

void Exporter::show(const Snapshot& snapshot, SteadyTime now) {
  const PodReading& pod = snapshot.pod;
  if (pod.report.digest != shown_.report.digest) show_output(*pod.report.digest);
  if (pod.preflight != shown_.preflight && pod.preflight) show_preflight(*pod.preflight);
  shown_ = pod;
  show_status(snapshot.status, now);
}

void Exporter::show_status(const judge::JobStatus& status, SteadyTime now) {
  if (const Verdict* verdict = status.verdict()) {
    diagnosis_.set({{"reason", verdict->reason}, {"owner", std::string(to_string(verdict->owner))}}, 1);
  }
  diagnosis_.drop_others();
  if (status.slowdown && !status.slowdown->culprits.empty() && status.slowdown->culprits.front().rank) {
    straggler_.set({}, *status.slowdown->culprits.front().rank);
  }
  straggler_.drop_others();

  if (status.last_move) since_progress_.set({}, (now - *status.last_move).count());
  longest_pause_.Set(status.memory.longest_pause.count());
  raise_to(stalls_, status.stalls);
  raise_to(paused_, status.paused_seconds.count());
  stalled_.Set(status.directive.stalled ? 1 : 0);
  alarm_.Set(status.directive.alarm ? 1 : 0);
}

void Exporter::show_preflight(const PreflightReport& report) {
  for (const Finding& finding : report.checks) {
    checks_.set({{"check", finding.id}, {"status", std::string(to_string(finding.status))}}, 1);
    check_seconds_.set({{"check", finding.id}}, finding.seconds);
  }
}

void Exporter::show_output(const Digest& digest) {
  for (const auto& [status, count] : digest.rdma_errors) {
    if (status < 0 || status >= std::ssize(kCompletionStatuses)) continue;
    raise_to(rdma_errors_.Add({{"status", kCompletionStatuses[status]}}), static_cast<double>(count));
  }
  if (digest.transport.empty()) return;
  transport_.set({{"transport", transport_label(digest.transport)}}, 1);
  transport_.drop_others();
  const bool fell_back = has_fallen_back(digest, has_rdma_);
  if (fell_back && socket_fallback_.Value() == 0) {
    log("NCCL is using sockets, though this node has an active RDMA port. If that is not meant, request the RDMA "
        "device for the pod, and check NCCL_IB_DISABLE and the image's rdma-core.");
  }
  socket_fallback_.Set(fell_back ? 1 : 0);
}

}  // namespace whichrank::sidecar
