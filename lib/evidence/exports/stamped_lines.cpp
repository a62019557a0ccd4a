// Text whose lines begin with times: Grafana's download, and any log that is newest first.

#include "lib/evidence/decode/stamps.h"
#include "lib/evidence/exports/export.h"
#include "lib/evidence/exports/syntax.h"

namespace whichrank::diagnosis {
namespace {

// Grafana puts one or two times before each entry, each followed by a tab. Returns the first.
std::string_view peel_grafana_times(std::string_view& line) {
  constexpr std::size_t kLongestTime = 36;
  std::string_view first;
  for (int times = 0; times < 2; ++times) {
    const std::size_t tab = line.substr(0, kLongestTime).find('\t');
    if (tab == std::string_view::npos || !parse_stamp(line.substr(0, tab))) break;
    if (first.empty()) first = line.substr(0, tab);
    line.remove_prefix(tab + 1);
  }
  return first;
}

class GrafanaParser final : public RecordParser {
 public:
  static ExportRecord blank_entry() { return {{.name = "time"}, {.name = "line"}}; }

  Result<> parse(std::string_view& text, bool is_end, RecordSink& sink) override {
    for (; auto line = take_whole_line(text, is_end); ++line_) {
      if (const std::string_view time = peel_grafana_times(*line); !time.empty()) {
        end_entry(sink);
        entry_[0].value = time;
      } else if (entry_[1].value.size() > kLongestEntry) {
        end_entry(sink);
      } else {
        entry_[1].value += '\n';
      }
      entry_[1].value += *line;
    }
    if (is_end) end_entry(sink);
    return {};
  }

 private:
  static constexpr std::size_t kLongestEntry = 1 << 20;

  void end_entry(RecordSink& sink) {
    const bool is_heading = entry_[0].value.empty();
    if (!is_heading) sink.take_record(entry_, entry_line_, false);
    entry_[1].value.clear();
    entry_line_ = line_;
  }

  ExportRecord entry_ = blank_entry();
  std::int64_t entry_line_ = 1;
  std::int64_t line_ = 1;
};

class LineParser final : public RecordParser {
 public:
  Result<> parse(std::string_view& text, bool is_end, RecordSink& sink) override {
    while (const auto line = take_whole_line(text, is_end)) sink.take_line(*line, ++line_);
    return {};
  }

 private:
  std::int64_t line_ = 0;
};

}  // namespace

Recognition recognise_stamped_lines(std::string_view head) {
  constexpr std::size_t kSampledLines = 200;
  constexpr std::size_t kMargin = 4;  // two streams of one container step back in time now and then
  const bool has_heading = head.starts_with("Common labels: ");
  Unwrapper unwrapper;
  std::optional<WallTime> last;
  std::size_t forwards = 0;
  std::size_t backwards = 0;
  std::size_t lines = 0;
  std::size_t grafana_lines = 0;
  for (; lines < kSampledLines && !head.empty(); ++lines) {
    std::string_view line = take_whole_line(head, true).value_or("");
    if (const std::optional<WallTime> time = time_of_line(line, unwrapper)) {
      forwards += last && time > last ? 1 : 0;
      backwards += time < last ? 1 : 0;
      last = time;
    }
    if (!peel_grafana_times(line).empty()) ++grafana_lines;
  }
  const bool is_grafana = has_heading || (lines > 1 && grafana_lines == lines);
  if (is_grafana)
    return {.parser = std::make_unique<GrafanaParser>(), .layout = ExportLayout({GrafanaParser::blank_entry()})};
  if (backwards > kMargin * forwards + 1) return {.parser = std::make_unique<LineParser>()};
  return {};
}

}  // namespace whichrank::diagnosis
