#include "lib/evidence/reports/report.h"

#include <cstring>

#include "lib/base/text.h"
#include "lib/evidence/limits.h"
#include "lib/evidence/reports/dump_value.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

// Without the server's answers to the commands that came before the request.
std::string_view skip_ras_replies(std::string_view text) {
  while ((text = trim(text)).starts_with("OK") || text.starts_with("SERVER PROTOCOL")) {
    text.remove_prefix(std::min(text.find('\n'), text.size()));
  }
  return text;
}

Digest digest_of(const std::string& name, RasSample sample) {
  sample.source = name;
  Digest digest;
  if (sample.processes > 0) digest.world_size = sample.processes;
  digest.ras.push_back(std::move(sample));
  return digest;
}

}  // namespace

ReportKind report_kind(std::string_view head) {
  if (head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) return ReportKind::pickled_dump;
  head = head.substr(0, kHeadSize);
  // std::string_view::find is slow at words that begin with a space.
  const auto has = [&](std::string_view part) {
    return !head.empty() && ::memmem(head.data(), head.size(), part.data(), part.size()) != nullptr;
  };
  if (skip_ras_replies(head).starts_with('{')) {
    if (has("\"pg_config\":") || has("\"collective_seq_id\":")) return ReportKind::json_dump;
    if (has("\"communicators_count\":")) return ReportKind::ras_json;
    if (has("\"checks\":") && has("\"blocked\":")) return ReportKind::preflight;
    return ReportKind::none;
  }
  // Every RAS text has "Communicator" or "communicator", so one search rules out most logs.
  if (!has("ommunicator")) return ReportKind::none;
  const bool ras = (has("Job summary") && has("Communicators...")) || has("  Communicator ranks have different ") ||
                   has("  Missing communicator data from ");
  return ras ? ReportKind::ras_text : ReportKind::none;
}

Result<std::vector<Finding>> read_preflight(std::string_view text) {
  constexpr std::size_t kMostFindings = 32;
  const Result<Json> json = parse_json(text.substr(0, 1 << 20));
  if (!json) return json.error();
  Result<PreflightReport> report = report_from_json(*json);
  if (!report) return report.error();
  std::vector<Finding> findings;
  for (Finding& finding : report->checks) {
    const bool bad = finding.status == Status::fail || finding.status == Status::warn;
    if (findings.size() == kMostFindings || (!bad && finding.rules_out.empty() && finding.confirms.empty())) continue;
    findings.push_back({.id = shorten(finding.id, 64),
                        .status = finding.status,
                        .summary = shorten(finding.summary, bad ? 400 : 120),
                        .next = shorten(finding.next, 400),
                        .confirms = std::move(finding.confirms),
                        .rules_out = std::move(finding.rules_out)});
  }
  return findings;
}

Result<Digest> read_report(const std::string& name, std::string_view whole, std::size_t memory) {
  if (whole.size() > kMaxReport) return Error{"it is larger than " + std::to_string(kMaxReport >> 20) + " MiB"};
  switch (const ReportKind kind = report_kind(whole)) {
    case ReportKind::pickled_dump:
    case ReportKind::json_dump: {
      const Result<DumpValue> dump =
          kind == ReportKind::json_dump ? DumpValue::from_json(whole, memory) : DumpValue::from_pickle(whole, memory);
      return dump ? read_flight_record(name, *dump) : dump.error();
    }
    case ReportKind::ras_text:
      return digest_of(name, read_ras_text(whole));
    case ReportKind::ras_json: {
      Result<RasSample> sample = read_ras_json(skip_ras_replies(whole));
      if (!sample) return sample.error();
      return digest_of(name, std::move(*sample));
    }
    case ReportKind::preflight: {
      auto findings = read_preflight(whole);
      if (!findings) return findings.error();
      return Digest{.findings = std::move(*findings)};
    }
    case ReportKind::none:
      break;
  }
  return Error{"not a flight-recorder dump, a RAS report or a preflight report"};
}

}  // namespace whichrank::diagnosis
