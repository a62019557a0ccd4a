#include "sidecar/sources/dump_requests.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/evidence/reports/report.h"
#include "lib/host/logs/log_files.h"
#include "lib/model/names.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kTakeSeconds = 3s;     // PyTorch looks into its pipe every second
constexpr Seconds kAnswerSeconds = 20s;  // a process's first dump has been seen to take 7

bool is_pipe_from_before(const std::string& path, WallTime wall_time) {
  struct statx status{};
  if (::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_BTIME, &status) != 0) return false;
  const bool is_new =
      (status.stx_mask & STATX_BTIME) != 0 && static_cast<double>(status.stx_btime.tv_sec) > unix_seconds(wall_time);
  return S_ISFIFO(status.stx_mode) && !is_new;
}

// Fails with ENXIO if no process of this machine reads it.
Descriptor open_pipe(const std::string& path) {
  Descriptor pipe(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (pipe && (::fstat(pipe.get(), &status) != 0 || !S_ISFIFO(status.st_mode))) return Descriptor();
  return pipe;
}

enum class PipeWrite { gone, untaken, taken };

PipeWrite delivery_to(const std::string& path) {
  const Descriptor pipe = open_pipe(path);
  int unread = 0;
  if (!pipe) return PipeWrite::gone;
  return ::ioctl(pipe.get(), FIONREAD, &unread) == 0 && unread > 0 ? PipeWrite::untaken : PipeWrite::taken;
}

}  // namespace

prometheus::Counter& count_of_requests(http::Metrics& metrics, const std::string& kind) {
  return metrics.counters("evidence_requests_total", "Dumps and RAS reports that were asked for.")
      .Add({{"kind", kind}});
}

DumpRequests::DumpRequests(std::string stem, const Dumps& dumps, http::Metrics& metrics)
    : stem_(std::move(stem)), dumps_(dumps), metrics_(metrics), asked_(count_of_requests(metrics, "dump")) {}

bool DumpRequests::ask(const std::string& pipe) {
  const Descriptor opened = open_pipe(pipe);
  if (opened && ::write(opened.get(), "\n", 1) == 1) {
    asked_.Increment();
    return true;
  }
  if (errno != ENXIO) {
    metrics_.error("pipe", system_error("ask for a dump through", pipe).message +
                               ". Let the sidecar create the pipes' folder, or run it as the job's user.");
  }
  return false;
}

bool DumpRequests::begin_round(WallTime last_progress, SteadyTime now) {
  const std::map<int, Request> earlier = std::exchange(requests_, {});
  if (stem_.empty()) return false;
  for (const std::string& pipe : host::expand_glob(stem_ + "[0-9]*.pipe")) {
    const auto rank = diagnosis::rank_in_name(pipe);
    if (!rank || writing_elsewhere_.contains(*rank) || !is_pipe_from_before(pipe, last_progress)) continue;
    // A rank is never given a second request while it may be working on the first.
    if (const auto open = earlier.find(*rank); open != earlier.end() && !is_answered(*rank, open->second)) {
      const PipeWrite delivery = delivery_to(pipe);
      const bool is_recent = now - open->second.asked_at < kAnswerSeconds;
      if (delivery == PipeWrite::untaken || (delivery == PipeWrite::taken && is_recent)) {
        requests_.insert(*open);
        continue;
      }
    }
    if (ask(pipe)) requests_[*rank] = {pipe, dumps_.written_by(*rank), now};
  }
  return !requests_.empty();
}

std::optional<RankSet> DumpRequests::end_round(SteadyTime now) {
  std::vector<int> unresponsive;
  bool complete = true;
  for (auto& [rank, request] : requests_) {
    if (is_answered(rank, request)) continue;
    const PipeWrite delivery = delivery_to(request.pipe);
    const Seconds waited = now - request.asked_at;
    if (delivery == PipeWrite::untaken) {
      complete &= waited >= kTakeSeconds;
      unresponsive.push_back(rank);
    } else if (delivery == PipeWrite::taken && waited < kAnswerSeconds) {
      complete = false;
    } else if (delivery == PipeWrite::taken && !request.repeated && ask(request.pipe)) {
      // One that is stuck in its dump will leave this untaken. One that takes it runs, but cannot write where we read.
      request = {request.pipe, request.written_before, now, true};
      complete = false;
    } else if (delivery == PipeWrite::taken && request.repeated) {
      writing_elsewhere_.insert(rank);
      metrics_.error("pipe",
                     std::string("a rank takes requests for dumps, and writes none where they are read, so it is "
                                 "asked no more. Name the job's own path in the annotation ") +
                         names::kDumpsAnnotation + ".");
    }
  }
  return complete ? std::optional(RankSet(std::move(unresponsive))) : std::nullopt;
}

}  // namespace whichrank::sidecar
