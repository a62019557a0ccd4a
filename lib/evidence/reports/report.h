#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/evidence/limits.h"
#include "lib/model/digest.h"

namespace whichrank::diagnosis {

class DumpValue;

enum class ReportKind { none, pickled_dump, json_dump, ras_text, ras_json, preflight };

// From the first bytes alone.
ReportKind report_kind(std::string_view head);

// A digest with only the parts that this kind of report fills. Parsing a dump takes at most `memory` bytes.
Result<Digest> read_report(const std::string& name, std::string_view whole, std::size_t memory = kMaxReportMemory);

// PyTorch appends the global rank to the names of its dumps and pipes.
std::optional<int> rank_in_name(std::string_view name);

Result<Digest> read_flight_record(const std::string& name, const DumpValue& dump);
RasSample read_ras_text(std::string_view text);
Result<RasSample> read_ras_json(std::string_view text);
Result<std::vector<Finding>> read_preflight(std::string_view text);

}  // namespace whichrank::diagnosis
