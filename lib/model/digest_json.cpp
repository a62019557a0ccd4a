#include "lib/model/digest.h"
#include "lib/model/record_json.h"

namespace whichrank {
namespace record {

template <>
constexpr auto kLast<Status> = Status::unknown;
template <>
constexpr auto kLast<RasSuspect::State> = RasSuspect::State::dead;

void fields(auto& io, Is<Observation> auto& o) {
  io("rule", o.rule)("reason", o.reason)("w", o.weight)("src", o.source)("line", o.line)("text", o.text);
  io("n", o.count)("rank", o.rank)("local", o.local_rank)("pid", o.pid)("host", o.host)("order", o.order);
  io("time", o.time)("clock", o.clock)("attempt", o.attempt)("after", o.steps_after)("uncaught", o.uncaught);
  io("handled", o.handled)("f", o.fields)("last", o.repeated_at)("moved", o.progress_before);
  io("last_output", o.is_last_output)("output_until", o.output_until);
}
void fields(auto& io, Is<Operation> auto& o) { io("n", o.sequence)("op", o.name)("of", o.shape)("peer", o.peer); }
void fields(auto& io, Is<GroupProgress> auto& g) {
  io("g", g.group)("e", g.enqueued)("c", g.completed)("x", g.exact)("p", g.pending)("r", g.recent);
}
void fields(auto& io, Is<FlightRecord> auto& t) {
  io("rank", t.rank)("src", t.source)("groups", t.groups)("code", t.code)("began", t.began)("newest", t.newest);
}
void fields(auto& io, Is<ProcessGroup> auto& g) { io("d", g.description)("m", g.members); }
void fields(auto& io, Is<RasSuspect> auto& s) {
  io("state", s.state)("rank", s.rank)("pid", s.pid)("address", s.address)("op", s.operation);
}
void fields(auto& io, Is<RasSample> auto& s) { io("src", s.source)("processes", s.processes)("suspects", s.suspects); }
void fields(auto& io, Is<Process> auto& p) { io("pid", p.pid)("rank", p.rank)("stopped", p.stopped); }
void fields(auto& io, Is<Finding> auto& f) {
  io("id", f.id)("status", f.status)("summary", f.summary)("next", f.next);
  io("confirms", f.confirms)("rules_out", f.rules_out);
}
void fields(auto& io, Is<NanRun> auto& r) {
  io("prints", r.prints)("steps", r.steps)("step", r.first_step)("first", r.first_at)("last", r.last_at);
  io("src", r.source)("line", r.line)("text", r.text);
}
void fields(auto& io, Is<Digest> auto& d) {
  io("pod", d.pod)("src", d.source)("index", d.index)("world", d.world_size)("lines", d.lines)("is_pod", d.is_pod)(
      "excerpt", d.excerpt);
  io("ranks", d.ranks)("waiting", d.waiting)("processes", d.processes)("hosts", d.hosts)("addresses", d.addresses);
  io("repeated_host", d.repeated_host)("observations", d.observations)("groups", d.groups)("traces", d.traces);
  io("confirmed", d.traces_confirmed)("unresponsive", d.unresponsive);
  io("ras", d.ras)("findings", d.findings)("step", d.last_step)("progress_at", d.last_progress_at);
  io("last_lines", d.last_lines)("transport", d.transport)("rdma_errors", d.rdma_errors)("notes", d.notes);
  io("step_time", d.step_time)("nan", d.nan_run)("finite_at", d.finite_loss_at);
}

}  // namespace record

namespace {

using namespace record;

// Raised only when a field changes its meaning: readers skip the fields that they do not know.
constexpr int kVersion = 1;
constexpr std::size_t kMaxFields = 16;

}  // namespace

Json to_json(const Digest& digest) {
  Json json = Writer::write(digest);
  json["version"] = kVersion;
  return json;
}

Result<Digest> digest_from_json(const Json& json) {
  const std::int64_t version = json_int(json, {"version"});
  if (version == 0) return Error{"not a digest"};
  if (version != kVersion) return Error{"a digest of version " + std::to_string(version) + " cannot be read"};
  Digest digest;
  Reader::read(json, digest);
  digest.pod = shorten(digest.pod, kMaxName);
  drop_unless_rank(digest.index);
  drop_unless_rank(digest.world_size);
  for (Observation& observation : digest.observations) {
    drop_unless_rank(observation.rank);
    drop_unless_rank(observation.local_rank);
    observation.count = std::max<std::int64_t>(observation.count, 1);
    while (observation.fields.size() > kMaxFields) observation.fields.erase(std::prev(observation.fields.end()));
  }
  for (Process& process : digest.processes) drop_unless_rank(process.rank);
  for (RasSample& sample : digest.ras) {
    for (RasSuspect& suspect : sample.suspects) drop_unless_rank(suspect.rank);
  }
  std::erase_if(digest.traces, [](const FlightRecord& trace) { return trace.rank < 0 || trace.rank > kMaxRank; });
  return digest;
}

}  // namespace whichrank
