#include "lib/evidence/exports/layout.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "lib/base/text.h"
#include "lib/evidence/words.h"

namespace whichrank::diagnosis {
namespace {

// In lower case, without separators, the likeliest first.
constexpr std::array<std::string_view, 12> kTextNames{"textpayload", "raw", "line", "log",     "message", "logmessage",
                                                      "logentry",    "msg", "body", "content", "text",    "logline"};
constexpr std::array<std::string_view, 10> kTimeNames{
    "tsns",      "timestamp",    "time", "timegenerated", "realtimetimestamp", "datetime",
    "eventtime", "timeunixnano", "ts",   "date"};
constexpr std::array<std::string_view, 4> kPodNames{"podname", "k8spodname", "kubernetespodname", "pod"};
constexpr std::array<std::string_view, 7> kHostNames{"logstreamname", "logstream", "hostname", "host",
                                                     "computer",      "nodename",  "node"};

constexpr std::size_t kMostFieldNames = 4096;
constexpr std::size_t kLongestOrigin = 253;

std::string bare_name(std::string name) {
  std::erase_if(name, [](char c) { return !is_alphanumeric(c); });
  for (char& c : name) c = is_upper(c) ? static_cast<char>(c | 0x20) : c;
  return name;
}

}  // namespace

// The last part of a path decides, or else its last two, as in "kubernetes.pod.name".
ExportLayout::Meaning ExportLayout::meaning_of_name(std::string_view name) {
  name = name.substr(0, name.find_first_of("[("));  // "TimeGenerated [UTC]"
  const std::vector<std::string> path = split(name, '.');
  std::string word;
  for (std::size_t parts = 1; parts <= std::min<std::size_t>(path.size(), 2); ++parts) {
    word.insert(0, bare_name(path[path.size() - parts]));
    Meaning found;
    const auto look_up = [&](Part part, const auto& names) {
      const auto listed = std::ranges::find(names, word);
      if (listed != names.end()) found = {part, 16 * static_cast<std::size_t>(listed - names.begin()) + path.size()};
    };
    look_up(Part::text, kTextNames);
    look_up(Part::time, kTimeNames);
    look_up(Part::pod, kPodNames);
    look_up(Part::host, kHostNames);
    if (found.part != Part::other) return found;
  }
  return {};
}

ExportLayout::Meaning ExportLayout::meaning(const std::string& name) {
  if (const auto known = meanings_.find(name); known != meanings_.end()) return known->second;
  if (meanings_.size() >= kMostFieldNames) meanings_.clear();
  if (name == time_field_ && !name.empty() && !names_time_) return meanings_[name] = {Part::time};
  if (name == prose_field_ && !name.empty() && !names_text_ && has_time()) return meanings_[name] = {Part::text};
  return meanings_[name] = meaning_of_name(name);
}

ExportLayout::ExportLayout(const std::vector<ExportRecord>& sample) {
  for (const ExportRecord& record : sample) {
    for (const ExportField& field : record) {
      const Part part = meaning(field.name).part;
      names_text_ = names_text_ || (part == Part::text && field.is_text);
      names_time_ = names_time_ || part == Part::time;
      has_origin_ = has_origin_ || part == Part::pod || part == Part::host;
    }
  }
  if (!names_text_ || !names_time_) learn_by_values(sample);
  meanings_.clear();
}

// The time is the first field that is one in every record. The line is the field with the most text that varies.
void ExportLayout::learn_by_values(const std::vector<ExportRecord>& sample) {
  std::map<std::string_view, std::size_t> times;
  std::map<std::string_view, std::set<std::string_view>> phrases;
  for (const ExportRecord& record : sample) {
    for (const ExportField& field : record) {
      if (is_a_time(read_export_time(field.value))) {
        if (++times[field.name] == sample.size() && time_field_.empty()) time_field_ = field.name;
      } else if (contains(trim(field.value), " ") && meaning(field.name).part != Part::time) {
        phrases[field.name].insert(field.value);
      }
    }
  }
  std::size_t most = 0;
  for (const auto& [name, values] : phrases) {
    std::size_t size = 0;
    for (const std::string_view value : values) size += std::ranges::count_if(value, is_letter);
    if (size > most && (values.size() > 1 || sample.size() == 1)) {
      most = size;
      prose_field_ = name;
    }
  }
}

ExportRow ExportLayout::row_of(const ExportRecord& record) {
  std::array<std::pair<std::size_t, const ExportField*>, 5> best{};  // by Part
  ExportRow row;
  std::string date_and_clock;
  for (const ExportField& field : record) {
    const auto [part, place] = meaning(field.name);
    auto& [best_place, best_field] = best.at(static_cast<std::size_t>(part));
    if (field.value.empty() || (part == Part::text && !field.is_text)) continue;
    if (best_field != nullptr && best_place <= place) continue;
    if (part == Part::time) {
      const TimeReadings time = read_export_time(field.value);
      if (!is_a_time(time)) continue;
      row.time = time;
    }
    best_place = place;
    best_field = &field;
  }
  const auto value = [&](Part part) {
    const ExportField* const field = best.at(static_cast<std::size_t>(part)).second;
    return field != nullptr ? std::string_view(field->value) : std::string_view();
  };
  row.text = value(Part::text);
  row.pod = value(Part::pod).substr(0, kLongestOrigin);
  if (row.pod.empty()) row.host = value(Part::host).substr(0, kLongestOrigin);
  if (row.text.empty()) return row;
  for (const ExportField& field : record) {
    const Part part = meaning(field.name).part;
    // A program's own JSON keeps its traceback in another field.
    if (part == Part::other && contains(trim(field.value), "\n")) row.text.append("\n").append(field.value);
    if (part == Part::time && !is_a_time(row.time)) date_and_clock.append(field.value).append(" ");
  }
  if (!is_a_time(row.time)) row.time = read_export_time(date_and_clock);
  if (!is_a_time(row.time)) row.odd_time = trim(date_and_clock);
  return row;
}

}  // namespace whichrank::diagnosis
