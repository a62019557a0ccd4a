// YAML that holds records: one a document, or one for each item of a list at the left margin.

#include "lib/base/yaml.h"

#include "lib/base/text.h"
#include "lib/evidence/exports/syntax.h"

namespace whichrank::diagnosis {
namespace {

bool is_document_start(std::string_view line) { return line.starts_with("---") && trim(line) == "---"; }

// `room` counts values, which aliases could otherwise multiply without end.
void flatten_yaml(const YAML::Node& mapping, const std::string& path, int& room, ExportRecord& record) {
  for (const auto& pair : mapping) {
    if (--room < 0) return;
    const std::string name = path + pair.first.Scalar();
    if (pair.second.IsMap()) flatten_yaml(pair.second, name + ".", room, record);
    if (pair.second.IsScalar()) record.push_back({name, pair.second.Scalar()});
  }
}

class YamlParser final : public RecordParser {
 public:
  explicit YamlParser(bool in_documents) : in_documents_(in_documents) {}

  Result<> parse(std::string_view& text, bool is_end, RecordSink& sink) override {
    for (std::string_view rest = text; const auto line = take_whole_line(rest, is_end);) {
      if (starts_record(*line) && line->data() != text.data()) take(text, line->data() - text.data(), sink);
    }
    if (is_end && !text.empty()) take(text, text.size(), sink);
    return {};
  }

 private:
  bool starts_record(std::string_view line) const {
    if (line.starts_with("```")) return true;
    return in_documents_ ? is_document_start(line) : !line.empty() && line[0] != ' ';
  }

  void take(std::string_view& text, std::size_t size, RecordSink& sink) {
    constexpr int kMostYamlFields = 1024;
    std::string_view piece = text.substr(0, size);
    text.remove_prefix(size);
    ExportRecord record;
    const Result<> read = read_yaml(std::string(piece), "", [&](const YAML::Node& document) {
      const YAML::Node mapping = document.IsSequence() && document.size() == 1 ? document[0] : document;
      int room = kMostYamlFields;
      if (mapping.IsMap()) flatten_yaml(mapping, "", room, record);
    });
    const bool is_record = read && record.size() > 1;
    if (is_record) sink.take_record(record, line_, false);
    for (; const auto line = take_whole_line(piece, true); ++line_) {
      if (!is_record) sink.take_line(*line, line_);
    }
  }

  bool in_documents_;
  std::int64_t line_ = 1;
};

}  // namespace

Recognition recognise_yaml(std::string_view head, bool is_whole) {
  constexpr std::size_t kYamlSampleBytes = 32 << 10;
  std::string_view rest = head;
  for (std::size_t titles = 0; titles <= kMostTitleLines; ++titles) {
    const std::string_view line = take_whole_line(rest, true).value_or("");
    if (!is_document_start(line) && !(line.starts_with("- ") && line.find(": ") != std::string_view::npos)) continue;
    const bool in_documents = is_document_start(line) && !rest.starts_with("- ");
    const RecordSample sample(YamlParser(in_documents), head.substr(0, kYamlSampleBytes),
                              is_whole && head.size() <= kYamlSampleBytes);
    ExportLayout layout(sample.records);
    if (!layout.has_text() || !layout.names_time() || sample.other_lines > kMostTitleLines) return {};
    return {.parser = std::make_unique<YamlParser>(in_documents), .layout = std::move(layout)};
  }
  return {};
}

}  // namespace whichrank::diagnosis
