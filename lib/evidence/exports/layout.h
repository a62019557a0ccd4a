#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "lib/evidence/exports/row_store.h"

namespace whichrank::diagnosis {

struct ExportField {
  std::string name;  // a column's, or a path such as "resource.labels.pod_name"
  std::string value;
  bool is_text = true;  // and not a number in JSON
};

using ExportRecord = std::vector<ExportField>;

// Which fields of a store's records hold the line, its time and its pod or host.
// They are known by their names. Failing that, the time and the line are known by their values.
class ExportLayout {
 public:
  explicit ExportLayout(const std::vector<ExportRecord>& sample);

  bool names_text() const { return names_text_; }
  bool names_time() const { return names_time_; }
  bool has_text() const { return names_text_ || (!prose_field_.empty() && has_time()); }
  bool has_time() const { return names_time_ || !time_field_.empty(); }
  bool has_origin() const { return has_origin_; }
  bool has_prose() const { return !prose_field_.empty(); }

  // Its text is empty if the record has none.
  ExportRow row_of(const ExportRecord& record);

 private:
  enum class Part { other, text, time, pod, host };
  struct Meaning {
    Part part = Part::other;
    std::size_t place = 0;  // among the names of its part; the lowest is preferred
  };

  static Meaning meaning_of_name(std::string_view name);
  Meaning meaning(const std::string& name);
  void learn_by_values(const std::vector<ExportRecord>& sample);

  std::unordered_map<std::string, Meaning> meanings_;
  bool names_text_ = false;
  bool names_time_ = false;
  bool has_origin_ = false;
  std::string time_field_;
  std::string prose_field_;
};

}  // namespace whichrank::diagnosis
