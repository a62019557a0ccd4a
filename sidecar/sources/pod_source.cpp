#include "sidecar/sources/pod_source.h"

namespace whichrank::sidecar {

PodSource::PodSource(Reader reader, Wakeup& wakeup, http::Metrics& metrics)
    : reader_(std::move(reader)), wakeup_(wakeup), metrics_(metrics), source_([&wakeup] { wakeup.notify(); }) {}

void PodSource::follow(const protocol::SidecarReply& reply) {
  next_.reply = reply;
  const bool should_sample = reply.directive.sample.value_or(is_told_to_sample_);
  if (should_sample && !is_told_to_sample_) source_.interrupt();  // it may be in a long poll
  is_told_to_sample_ = should_sample;
}

void PodSource::request(bool is_failing, std::optional<SteadyTime> called_at, SteadyTime now) {
  next_.is_failing = is_failing;
  next_.called_at = called_at;
  if (source_.is_open()) return;
  source_.request(std::bind_front(std::cref(reader_.read), next_), now + kReadingDeadline);
  next_.reply.reset();
}

void PodSource::poll(SteadyTime now) {
  if (std::optional<PodReading> answer = source_.poll()) {
    reading_ = *std::move(answer);
    is_overdue_ = false;
    is_known_unseen_ = !reading_.report.sees_output;
  }
  if (source_.is_late(now)) give_up_waiting();
}

// What was read stays true. That nothing more was printed, or has moved, is no longer known.
void PodSource::give_up_waiting() {
  if (std::exchange(is_overdue_, true)) return;
  // An agent that stays silent makes every reading overdue, and its own error says so.
  if (!is_known_unseen_)
    metrics_.error("read", "reading the pod's logs, output and dumps is overdue: a mount may hang");
  reading_.report.sees_output = false;
  for (ProgressReport* progress : {&reading_.report.progress, &reading_.job_progress}) {
    progress->quiet_since.reset();
    progress->held_for.reset();
  }
}

bool PodSource::wait_for_answer(SteadyTime deadline) {
  for (poll(steady_now()); source_.is_open() && steady_now() < deadline; poll(steady_now())) {
    wakeup_.wait_for(deadline - steady_now());
  }
  return !source_.is_open();
}

void PodSource::finish(Seconds limit, SteadyTime deadline) {
  source_.interrupt();
  if (wait_for_answer(deadline)) {
    source_.request(
        [this, request = next_, limit](const std::stop_token&) { return reader_.read_to_end(request, limit); },
        deadline);
  }
  if (!wait_for_answer(deadline)) give_up_waiting();
  reading_.report.is_last = true;
}

PodSource::Reader read_own_pod(const Options& options, const diagnosis::Catalogue& catalogue, const std::string& pod,
                               const diagnosis::DigesterOptions& digesting, http::Metrics& metrics) {
  const auto made = std::make_shared<std::optional<PodReader>>();
  const auto reader = [&options, &catalogue, &metrics, pod, digesting, made]() -> PodReader& {
    return *made ? **made : made->emplace(options, catalogue, pod, digesting, metrics);
  };
  return {.read = [reader](const auto& request, const std::stop_token& stop) { return reader().read(request, stop); },
          .read_to_end = [reader](const auto& request, Seconds limit) { return reader().read_to_end(request, limit); }};
}

}  // namespace whichrank::sidecar
