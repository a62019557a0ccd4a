#include "sidecar/sources/ras_question.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/model/rank_variables.h"
#include "lib/protocol/sidecar_report.h"
#include "sidecar/sources/dump_requests.h"
#include "sidecar/sources/ras.h"

namespace whichrank::sidecar {
namespace {

// Ranks that still call NCCL are alive, whatever some process has printed.
constexpr Seconds kLeastStillnessToAskRas = 10s;
constexpr Seconds kRasDeadline = 1min;

std::optional<int> own_index() {
  for (const char* name : kPodIndexVariables) {
    if (const auto index = parse_int(environment(name))) return static_cast<int>(*index);
  }
  return std::nullopt;
}

// After these PyTorch takes the job down whatever we do. After others it may still be going on.
bool is_fatal_timeout(const Verdict* verdict) {
  return verdict != nullptr &&
         (verdict->reason == reasons::kCollectiveTimeout || verdict->reason == reasons::kWatchdogHang);
}

}  // namespace

RasQuestion::RasQuestion(const Options& options, std::function<void()> on_answer, http::Metrics& metrics)
    : options_(options),
      pod_index_(own_index()),
      metrics_(metrics),
      requests_(count_of_requests(metrics, "ras")),
      source_(std::move(on_answer)) {}

void RasQuestion::step(const Snapshot& snapshot, std::optional<SteadyTime> called_at, SteadyTime now) {
  const judge::JobStatus& status = snapshot.status;
  const bool is_over =
      asked_ && (asked_->epoch != snapshot.pod.report.epoch || (asked_->is_for_alarm && status.last_move > asked_->at));
  if (is_over) {
    asked_.reset();
    report_.reset();
  }
  if (is_over || source_.is_late(now)) source_.interrupt();
  if (std::optional<Result<Digest>> answer = source_.poll(); answer && asked_) take_answer(*std::move(answer));

  if (options_.ras == RasPolicy::never || asked_ || source_.is_open()) return;
  const std::optional<int> pod_order = pod_index_ ? pod_index_ : pod_order_;
  const bool is_among_first = pod_order && *pod_order < protocol::kPodsThatAskRas;
  // A backlog's timeout may be an earlier run's.
  const bool has_timed_out = is_fatal_timeout(status.verdict()) && snapshot.pod.is_caught_up;
  const bool is_alarm = options_.ras == RasPolicy::after_silence && status.directive.alarm;
  const std::optional<SteadyTime> moved_at = has_timed_out ? called_at : std::max(called_at, status.last_move);
  const bool is_still = moved_at <= now - kLeastStillnessToAskRas;
  if (!is_among_first || !is_still || !(has_timed_out || is_alarm)) return;

  asked_ = {.at = now, .epoch = snapshot.pod.report.epoch, .is_for_alarm = !has_timed_out};
  requests_.Increment();
  source_.request(std::bind_front(ask_ras, options_.ras_address), now + kRasDeadline);
}

void RasQuestion::take_answer(Result<Digest> answer) {
  if (!answer) return metrics_.error("ras", answer.error().message);
  for (RasSample& sample : answer->ras) {
    for (RasSuspect& suspect : sample.suspects) {
      // RAS calls a process dead once it has been silent for a minute, which a frozen one is too.
      const bool may_be_frozen = asked_->is_for_alarm && suspect.state == RasSuspect::State::dead;
      if (may_be_frozen) suspect.state = RasSuspect::State::unresponsive;
    }
  }
  report_ = std::make_shared<const Digest>(*std::move(answer));
}

}  // namespace whichrank::sidecar
