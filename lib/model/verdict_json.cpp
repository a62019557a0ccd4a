#include <algorithm>

#include "lib/base/text.h"
#include "lib/model/verdict.h"

namespace whichrank {
namespace {

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json or_null(const std::optional<WallTime>& time) { return time ? Json(unix_seconds(*time)) : Json(); }

template <typename Enum, std::size_t N>
Enum named(const std::array<std::string_view, N>& names, const std::string& name, Enum fallback) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? fallback : static_cast<Enum>(found - names.begin());
}

std::string text_at(const Json& json, std::string_view key, std::string_view fallback = "") {
  return printable(json_string(json, {key}, fallback));
}

std::vector<std::string> texts_at(const Json& json, std::string_view key) {
  std::vector<std::string> texts;
  for (const Json& text : json_array(json, {key})) texts.push_back(printable(json_string(text, {})));
  return texts;
}

std::optional<int> rank_of(const Json& json) {
  const std::int64_t rank = json_int(json, {"rank"}, -1);
  return rank >= 0 && rank <= kMaxRank ? std::optional<int>(rank) : std::nullopt;
}

std::optional<WallTime> time_at(const Json& json, std::string_view key) {
  const Json& time = json_at(json, {key});
  return time.is_number() ? std::optional(from_unix_seconds(time.get<double>())) : std::nullopt;
}

Certainty certainty_in(const Json& json) {
  const std::string word = text_at(json, "certainty");
  if (word == "proven") return Certainty::proven_by(named(kProofNames, text_at(json, "proof"), Proof::unrecorded));
  return word == "likely" ? Certainty::likely : Certainty::unknown;
}

}  // namespace

Verdict verdict_from_json(const Json& json) {
  Verdict verdict{.reason = text_at(json, "reason", reasons::kUnrecognized),
                  .kind = named(kVerdictKindNames, text_at(json, "kind"),
                                json_bool(json, {"live"}) ? VerdictKind::stall : VerdictKind::failure),
                  .owner = named(kOwnerNames, text_at(json, "owner"), Owner::unknown),
                  .certainty = certainty_in(json),
                  .summary = text_at(json, "summary"),
                  .next = text_at(json, "next"),
                  .notes = texts_at(json, "notes"),
                  .waiting_ranks = text_at(json, "waiting_ranks"),
                  .waiting_count = static_cast<int>(json_int(json, {"waiting_count"})),
                  .waiting_code = text_at(json, "waiting_code"),
                  .culprit_last_lines = texts_at(json, "culprit_last_lines"),
                  .failed_at = time_at(json, "failed_at"),
                  .may_be_harmless = json_bool(json, {"may_be_harmless"}),
                  .stacks = rank_map_from_json(json_at(json, {"stacks"}))};
  if (json_at(json, {"last_step"}).is_number()) verdict.last_step = json_int(json, {"last_step"});
  verdict.waiting = RankSet::parse(verdict.waiting_ranks);
  verdict.world_size = verdict.waiting.at(verdict.waiting.size() - 1).value_or(-1) + 1;
  for (const Json& culprit : json_array(json, {"culprits"})) {
    verdict.culprits.push_back({rank_of(culprit), text_at(culprit, "pod"), text_at(culprit, "node")});
    verdict.world_size = std::max(verdict.world_size, rank_of(culprit).value_or(-1) + 1);
  }
  for (const Json& cause : json_array(json, {"causes"})) {
    verdict.causes.push_back({text_at(cause, "id"),
                              named(kCauseStatusNames, text_at(cause, "status"), CauseStatus::possible),
                              text_at(cause, "why"), text_at(cause, "next")});
  }
  for (const Json& item : json_array(json, {"evidence"})) {
    verdict.evidence.push_back({text_at(item, "source"), json_int(item, {"line"}), text_at(item, "text"),
                                json_int(item, {"count"}, 1), text_at(item, "pod"), rank_of(item),
                                time_at(item, "time")});
  }
  return verdict;
}

Json to_json(const Verdict& verdict) {
  Json json = Json::object();
  json["schema"] = 1;
  json["reason"] = verdict.reason;
  json["owner"] = to_string(verdict.owner);
  json["certainty"] = to_string(verdict.certainty);
  if (const auto proof = verdict.certainty.proof()) json["proof"] = to_string(*proof);
  if (verdict.reason != reasons::kNone) json["kind"] = to_string(verdict.kind);
  json["summary"] = verdict.summary;
  json["next"] = verdict.next;
  Json& culprits = json["culprits"] = Json::array();
  for (const Culprit& culprit : verdict.culprits) {
    culprits.push_back(
        {{"rank", or_null(culprit.rank)}, {"pod", or_null(culprit.pod)}, {"node", or_null(culprit.node)}});
  }
  Json& causes = json["causes"] = Json::array();
  for (const Cause& cause : verdict.causes) {
    causes.push_back({{"id", cause.id}, {"status", to_string(cause.status)}, {"why", cause.why}, {"next", cause.next}});
  }
  Json& evidence = json["evidence"] = Json::array();
  for (const Evidence& item : verdict.evidence) {
    evidence.push_back({{"source", item.source},
                        {"line", item.line},
                        {"text", item.text},
                        {"count", item.count},
                        {"pod", or_null(item.pod)},
                        {"rank", or_null(item.rank)},
                        {"time", or_null(item.time)}});
  }
  json["notes"] = verdict.notes;
  json["waiting_ranks"] = verdict.waiting_ranks;
  json["waiting_count"] = verdict.waiting_count;
  json["waiting_code"] = or_null(verdict.waiting_code);
  json["last_step"] = or_null(verdict.last_step);
  json["culprit_last_lines"] = verdict.culprit_last_lines;
  json["failed_at"] = or_null(verdict.failed_at);
  if (verdict.kind == VerdictKind::pause) json["may_be_harmless"] = verdict.may_be_harmless;
  if (!verdict.stacks.empty()) json["stacks"] = to_json(verdict.stacks);
  return json;
}

}  // namespace whichrank
