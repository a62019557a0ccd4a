#include "lib/model/activity.h"

#include "lib/model/record_json.h"

namespace whichrank {
namespace record {

template <>
constexpr auto kLast<Stack::State> = Stack::State::frozen;
template <>
constexpr auto kLast<Stack::Wait> = Stack::Wait::gpu;
template <>
constexpr auto kLast<Stack::Work> = Stack::Work::generation;
template <>
constexpr auto kLast<GpuUse::State> = GpuUse::State::idle;

void fields(auto& io, Is<Stack> auto& s) {
  io("state", s.state)("key", s.key)("place", s.place)("frames", s.frames)("call", s.call)("doing", s.doing);
  io("loader", s.in_loader)("worker", s.in_loader_worker)("gil", s.holds_gil)("disk", s.is_uninterruptible);
  io("age", s.age)("unchanged", s.unchanged_for)("settled", s.is_settled)("wait", s.wait)("work", s.work);
  io("detail", s.detail)("inspected", s.is_inspected)("trains", s.is_training)("uncounted", s.is_uncounted);
  io("flock", s.awaits_file_lock);
}
void fields(auto& io, Is<ThreadStack> auto& t) { io("name", t.name)("doing", t.doing)("frames", t.frames); }
void fields(auto& io, Is<PeerCount> auto& p) {
  io("p", p.rank)("s", p.sent)("r", p.received)("us", p.unreached_sends)("ur", p.unreached_receives);
  io("sb", p.sending_bytes)("rb", p.receiving_bytes);
}
void fields(auto& io, Is<Arrivals> auto& a) { io("step", a.step)("n", a.calls)("q", a.queued)("s", a.started); }
void fields(auto& io, Is<CommunicatorCount> auto& c) {
  io("id", c.id)("rank", c.rank)("size", c.size)("closed", c.is_closed)("graphs", c.in_graphs);
  io("more", c.has_more_peers)("q", c.queued)("s", c.started)("f", c.finished)("recent", c.recent);
  io("peers", c.peers)("arrivals", c.arrivals)("marked", c.is_marked)("api", c.sees_every_call);
  io("connecting", c.is_connecting)("unlisted", c.unlisted)("u", c.unreached)("bytes", c.bytes);
}
void fields(auto& io, Is<RankActivity> auto& r) {
  io("pid", r.pid)("rank", r.rank)("gpu", r.gpu)("exited", r.has_exited)("kernels", r.kernel_events);
  io("comms", r.communicators)("stack", r.stack)("runs", r.runs)("still", r.still_for)("threads", r.threads);
  io("just_queued", r.has_just_queued);
}
void fields(auto& io, Is<ProcessTotals> auto& t) {
  io("gpu", t.has_gpu_open)("disk", t.is_in_kernel)("parked", t.is_parked)("cpu", t.cpu)("io", t.io_kib);
  io("newest", t.newest_age)("programs", t.programs);
}
void fields(auto& io, Is<GpuUse> auto& u) {
  io("state", u.state)("used", u.was_used)("age", u.age)("parked", u.is_parked)("seen", u.seen_for);
  io("idle", u.idle_for)("programs", u.programs);
}
void fields(auto& io, Is<Activity> auto& a) {
  io("at", a.at)("ranks", a.ranks)("stepped", a.has_stepped)("still", a.still_for)("overdue", a.is_overdue);
  io("unwatched", a.unwatched)("truncated", a.is_truncated)("totals", a.totals)("gpu_use", a.gpu_use);
}

}  // namespace record

namespace {

// Halves each rank's lists. The most recently used communicators come first.
bool shed(Activity& activity) {
  bool has_shed = false;
  const auto halve = [&](auto& items) {
    has_shed |= items.size() > 1;
    items.resize((items.size() + 1) / 2);
  };
  for (RankActivity& rank : activity.ranks) {
    if (rank.stack) halve(rank.stack->frames);
    for (ThreadStack& thread : rank.threads) halve(thread.frames);
    for (CommunicatorCount& count : rank.communicators) count.recent.erase(0, count.recent.size() / 4 * 2);
  }
  if (has_shed) return true;
  for (RankActivity& rank : activity.ranks) halve(rank.communicators);
  if (!has_shed) halve(activity.ranks);
  activity.is_truncated |= has_shed;
  return has_shed;
}

}  // namespace

void remove_quotes(Activity& activity) {
  if (activity.totals) activity.totals->programs.clear();
  if (activity.gpu_use) activity.gpu_use->programs.clear();
  for (RankActivity& rank : activity.ranks) {
    rank.threads.clear();
    if (!rank.stack) continue;
    rank.stack->detail.clear();
    rank.stack->place.clear();
    rank.stack->frames.clear();
  }
}

Json to_json(const Activity& activity, std::size_t limit) {
  Activity kept = activity;
  Json json = record::Writer::write(kept);
  while (dump_json(json).size() > limit && shed(kept)) json = record::Writer::write(kept);
  json["sent"] = unix_seconds(activity.sent_at);  // not rounded: it sets the clocks apart
  return json;
}

std::optional<Activity> activity_from_json(const Json& json) {
  Activity activity;
  if (!record::Reader::read(json, activity)) return std::nullopt;
  record::Reader{json}("sent", activity.sent_at);
  for (RankActivity& rank : activity.ranks) {
    record::drop_unless_rank(rank.rank);
    std::erase_if(rank.communicators, [](const CommunicatorCount& count) {
      return count.rank < 0 || count.rank > kMaxRank || count.size < 0 || count.size > kMaxRank;
    });
    for (CommunicatorCount& count : rank.communicators) {
      count.unlisted = std::max<std::int16_t>(count.unlisted, 0);
      count.unreached = count.is_marked ? std::max(count.unreached, 0) : 0;
      if (!count.arrivals) continue;
      const std::size_t calls = count.arrivals->calls.size();
      if (count.arrivals->started.size() != calls) count.arrivals->started.clear();
      if (count.arrivals->queued.size() != calls) count.arrivals.reset();
    }
  }
  return activity;
}

}  // namespace whichrank
