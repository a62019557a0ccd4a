#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"

namespace whichrank::diagnosis {

// What a log store's "download" button gives, where that cannot be read line by line from the top.
enum class ExportKind { none, json_array, csv, grafana_text, newest_first };

// From the first bytes alone.
ExportKind export_kind(std::string_view head);

// An export as lines that LineReader knows, oldest first.
struct ExportedLines {
  std::string text;
  std::vector<std::int64_t> numbers;  // of each line in the export; in a JSON array, its place in the array
};

Result<ExportedLines> read_export(ExportKind kind, std::string_view whole);

}  // namespace whichrank::diagnosis
