#include "lib/protocol/sidecar_report.h"

#include <algorithm>
#include <cmath>

#include "lib/base/text.h"

namespace whichrank::protocol {
namespace {

constexpr std::int64_t kDefaultAgainIn = 10;
constexpr std::int64_t kLongestAgainIn = 300;
constexpr std::size_t kSpareBytes = 256;

}  // namespace

Json to_json(const SidecarReport& report, SteadyTime now) {
  Json json = Json::object();
  json["digest"] = parse_json(encode_digest(report.digest)).value_or({});
  json["pulse"] = to_json(report.progress, now);
  json["sees_output"] = report.sees_output;
  json["last"] = report.is_last;
  json["epoch"] = report.epoch;
  if (report.preflight) json["preflight"] = to_json(*report.preflight);
  if (report.activity) {
    const std::size_t room = kLargestReport - std::min(dump_json(json).size() + kSpareBytes, kLargestReport);
    json["activity"] = to_json(*report.activity, std::min(room, kActivityLimit));
  }
  return json;
}

Result<SidecarReport> sidecar_report_from_json(const Json& json, SteadyTime now) {
  auto digest = digest_from_json(json_at(json, {"digest"}));
  if (!digest) return digest.error();
  digest->observations.shrink_to_fit();  // thousands are kept
  SidecarReport report{.digest = *std::move(digest),
                       .hash = stable_hash(dump_json(json_at(json, {"digest"}))),
                       .sees_output = json_bool(json, {"sees_output"}, true),
                       .is_last = json_bool(json, {"last"}),
                       .progress = progress_from_json(json_at(json, {"pulse"}), now),
                       .epoch = json_int(json, {"epoch"})};
  if (auto preflight = report_from_json(json_at(json, {"preflight"}))) report.preflight = *std::move(preflight);
  if (const Json& activity = json_at(json, {"activity"}); activity.is_object()) {
    report.activity = activity_from_json(activity);
  }
  return report;
}

Json to_json(const SidecarReply& reply, SteadyTime now) {
  Json json = Json::object();
  json["again_in"] = std::llround(reply.again_in.count());
  json["hold"] = reply.hold;
  json["job"] = to_json(reply.directive, now);
  json["job_failed"] = reply.job_failed;
  if (reply.is_stopping) json["stopping"] = true;
  if (reply.place) json["place"] = *reply.place;
  if (reply.epoch) json["epoch"] = {{"id", reply.epoch->id}, {"age", (now - reply.epoch->began).count()}};
  return json;
}

SidecarReply sidecar_reply_from_json(const Json& json, SteadyTime now) {
  const auto again_in = std::clamp<std::int64_t>(json_int(json, {"again_in"}, kDefaultAgainIn), 1, kLongestAgainIn);
  SidecarReply reply{.again_in = Seconds(again_in),
                     .hold = json_bool(json, {"hold"}),
                     .directive = directive_from_json(json_at(json, {"job"}), now),
                     .job_failed = json_bool(json, {"job_failed"}),
                     .is_stopping = json_bool(json, {"stopping"})};
  if (const std::int64_t place = json_int(json, {"place"}, -1); place >= 0) reply.place = static_cast<int>(place);
  if (const Json& age = json_at(json, {"epoch", "age"}); age.is_number()) {
    reply.epoch = Epoch{.id = json_int(json, {"epoch", "id"}), .began = now - Seconds(age.get<double>())};
  }
  return reply;
}

}  // namespace whichrank::protocol
