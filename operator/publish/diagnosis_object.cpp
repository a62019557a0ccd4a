#include "operator/publish/diagnosis_object.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

constexpr std::size_t kMaxStatusBytes = 60 << 10;
constexpr std::size_t kMaxNameBytes = 253;

void bound(Json& value, std::size_t items, std::size_t text_bytes) {
  if (value.is_string()) value = shorten(value.get<std::string>(), text_bytes);
  if (value.is_array() && value.size() > items) value.erase(value.begin() + static_cast<long>(items), value.end());
  if (!value.is_structured()) return;
  for (Json& child : value) bound(child, items, text_bytes);
}

std::string action_for(const Verdict& verdict) {
  const bool from_outside = !verdict.causes.empty() && verdict.causes.front().id == "stopped-from-outside" &&
                            verdict.causes.front().status == CauseStatus::confirmed;
  if (verdict.owner == Owner::code || verdict.owner == Owner::config) return "fix";
  if (verdict.owner == Owner::node || verdict.owner == Owner::fabric || from_outside) return "resubmit";
  return "investigate";
}

std::string culprit_column(const std::vector<Culprit>& culprits) {
  if (culprits.empty()) return "none singled out";
  return to_text(culprits.front()) +
         (culprits.size() > 1 ? " and " + std::to_string(culprits.size() - 1) + " more" : "");
}

void drop_nulls(Json& object) {
  for (auto field = object.begin(); field != object.end();)
    field = field->is_null() ? object.erase(field) : std::next(field);
}

Json job_json(const jobs::JobRef& job) {
  Json json = {{"kind", job.kind}, {"name", job.name}};
  for (const auto& [key, value] : {std::pair{"uid", job.uid}, {"owner", job.owner}, {"queue", job.queue}}) {
    if (!value.empty()) json[key] = shorten(printable(value), kMaxNameBytes);
  }
  return json;
}

}  // namespace

Json diagnosis_object(const DiagnosisHeader& header, const Verdict& verdict, const Published& published) {
  Json status = to_json(verdict);
  for (std::size_t items = 64; items > 0; items /= 2) {
    bound(status, items, std::max<std::size_t>(items * 32, 700));
    if (dump_json(status).size() <= kMaxStatusBytes) break;
  }
  drop_nulls(status);
  if (published.incident) {
    drop_nulls(status["incident"] = to_json(*published.incident));
    if (!published.incident->stall.empty())
      status["notes"].push_back("Before this, the job had stood still: " + published.incident->stall);
  }
  status["action"] = action_for(verdict);
  status["culprit"] = culprit_column(verdict.culprits);
  status["when"] = format_time(verdict.failed_at.value_or(published.at));
  status["published"] = format_time(published.at);
  status["pods"] = published.pods;
  status["gpus"] = published.gpus;
  if (!published.unseen.empty()) status["unseen"] = published.unseen;
  status["began"] = format_time(published.began);
  status["job_key"] = published.job_key;
  if (published.epoch) status["epoch"] = format_time(*published.epoch);
  if (published.recovered) status["recovered"] = format_time(*published.recovered);
  status["digests"] = published.digests;
  status["withdrawn"] = published.withdrawn;
  status["live"] = verdict.kind != VerdictKind::failure;

  const jobs::JobRef& job = header.job;
  Json about = job_json(job);
  about["uid"] = job.uid;
  return {
      {"apiVersion", kDiagnosisApi},
      {"kind", "Diagnosis"},
      {"metadata",
       {{"name", header.name},
        {"namespace", header.kube_namespace},
        {"labels", {{names::kReasonLabel, jobs::summary_of(verdict).reason}}}}},
      {"spec",
       {{"job", std::move(about)}, {"attempt", shorten(job.attempt, 63)}, {"expires", format_time(published.expires)}}},
      {"status", std::move(status)}};
}

Json withdrawal_patch(const DiagnosisHeader& header, const Published& published) {
  return {{"metadata", {{"name", header.name}, {"namespace", header.kube_namespace}}},
          {"spec", {{"job", job_json(header.job)}}},
          {"status",
           {{"reason", published.summary.reason},
            {"summary", published.summary.sentence},
            {"withdrawn", true},
            {"recovered", format_time(published.recovered.value_or(published.at))},
            {"job_key", published.job_key}}}};
}

Json incident_patch(const Published& published) {
  return {{"spec", {{"expires", format_time(published.expires)}}},
          {"status", {{"incident", published.incident ? to_json(*published.incident) : Json()}}}};
}

Published published_from(const Json& diagnosis) {
  const Json& status = json_at(diagnosis, {"status"});

  return {.summary = jobs::summary_of(verdict_from_json(status)),
          .job_key = json_string(status, {"job_key"}),
          .pods = json_int(status, {"pods"}),
          .digests = json_int(status, {"digests"}),
          .epoch = parse_time(json_string(status, {"epoch"})),
          .at = parse_time(json_string(status, {"published"})).value_or(WallTime()),
          .expires = parse_time(json_string(diagnosis, {"spec", "expires"})).value_or(WallTime::max()),
          .withdrawn = json_bool(status, {"withdrawn"}),
          .recovered = parse_time(json_string(status, {"recovered"})),
          .began = parse_time(json_string(status, {"began"}, json_string(status, {"when"}))).value_or(WallTime()),
          .gpus = json_at(status, {"gpus"}).is_number() ? json_at(status, {"gpus"}).get<double>() : 0,
          .unseen = json_string(status, {"unseen"}),
          .incident = jobs::stored_incident(diagnosis)};
}

}  // namespace whichrank::op
