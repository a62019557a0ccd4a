#include "lib/base/yaml.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <sstream>

#include "lib/base/text.h"

namespace whichrank {
namespace {

constexpr std::size_t kLongestQuote = 64;  // of the user's text, in a message

// yaml-cpp does not take a lone carriage return for a line's end, so a comment would swallow the file.
std::string with_plain_line_ends(std::string text) {
  if (text.find('\0') != std::string::npos) return text;  // UTF-16, in which a byte is not a character
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
  }
  return text;
}

// Notes where the first value is, among the parser's events.
struct FirstValue : YAML::EventHandler {
  void OnDocumentStart(const YAML::Mark& mark) override { document = mark; }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t) override { note(mark); }
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t, const std::string&) override { note(mark); }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {
    note(mark);
  }
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {
    note(mark);
  }
  void OnMapEnd() override {}

  void note(const YAML::Mark& mark) {
    if (!value) value = mark;
  }

  YAML::Mark document;
  std::optional<YAML::Mark> value;
};

// Where each document's value begins, if it has one. In some malformed texts yaml-cpp finds empty documents without
// end, so LoadAll must not be the first to read one.
std::vector<std::optional<YAML::Mark>> find_documents(const std::string& text) {
  constexpr int kMostEmptyDocuments = 64;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  std::vector<std::optional<YAML::Mark>> values;
  for (int empty = 0;;) {
    FirstValue first;
    if (!parser.HandleNextDocument(first)) return values;
    empty = first.value ? 0 : empty + 1;
    if (empty > kMostEmptyDocuments) throw YAML::Exception(first.document, "this is not valid YAML");
    values.push_back(first.value);
  }
}

std::string scalar_of(const YAML::Node& value, const std::string& key) {
  if (!value.IsScalar()) reject(value, fmt::format("'{}' must be text", key));
  return value.Scalar();
}

}  // namespace

Result<> catch_yaml_errors(const std::string& source, const std::function<void()>& read) {
  try {
    read();
    return {};
  } catch (const YAML::Exception& error) {
    return Error{printable(fmt::format("{}:{}: {}", source, std::max(error.mark.line, 0) + 1, error.msg))};
  }
}

YAML::Node load_document(const std::string& text) {
  const std::string lines = with_plain_line_ends(text);
  const auto values = find_documents(lines);
  for (std::size_t i = 1; i < values.size(); ++i) {
    if (values[i]) throw YAML::Exception(*values[i], "a second YAML document, which would be ignored");
  }
  return YAML::Load(lines);
}

std::vector<YAML::Node> load_documents(const std::string& text) {
  const std::string lines = with_plain_line_ends(text);
  find_documents(lines);  // throws where LoadAll would never end
  return YAML::LoadAll(lines);
}

Result<> read_yaml(const std::string& text, const std::string& source,
                   const std::function<void(const YAML::Node&)>& read) {
  return catch_yaml_errors(source, [&] { read(load_document(text)); });
}

void reject(const YAML::Node& node, const std::string& why) { throw YAML::Exception(node.Mark(), why); }

void for_each_key(const YAML::Node& node, const std::string& what, const std::vector<std::string>& keys,
                  const std::function<void(const std::string&, const YAML::Node&)>& visit) {
  if (node.IsNull()) return;
  if (!node.IsMap()) reject(node, fmt::format("{} must be a mapping, with keys from: {}", what, join(keys, ", ")));
  const YamlMapping without_repeats(node);
  for (const auto& entry : node) {
    const std::string key = shorten(entry.first.Scalar(), kLongestQuote);
    if (std::ranges::count(keys, key) == 0) {
      reject(entry.first, fmt::format("unknown key '{}' in {}; there are: {}", key, what, join(keys, ", ")));
    }
    visit(key, entry.second);
  }
}

std::string text_of(const YAML::Node& value, const std::string& key) {
  if (!value.IsScalar() && !value.IsNull()) reject(value, key + " must be a single value");
  return printable(value.Scalar());
}

std::string choice_of(const YAML::Node& value, const std::string& key, const std::vector<std::string>& choices) {
  std::string text = text_of(value, key);
  if (std::ranges::count(choices, text) == 0) {
    reject(value,
           fmt::format("{} is '{}', but must be one of: {}", key, shorten(text, kLongestQuote), join(choices, ", ")));
  }
  return text;
}

bool flag_of(const YAML::Node& value, const std::string& key) {
  bool flag = false;
  if (!YAML::convert<bool>::decode(value, flag)) {
    reject(value,
           fmt::format("{} is '{}', but must be true or false", key, shorten(text_of(value, key), kLongestQuote)));
  }
  return flag;
}

YamlMapping::YamlMapping(const YAML::Node& node) : node_(node) {
  if (!node.IsMap()) reject(node, "expected keys and values");
  for (const auto& pair : node) {
    const bool is_new = unread_.emplace(pair.first.Scalar(), pair.second).second;
    if (!is_new) reject(pair.first, fmt::format("key '{}' is repeated", shorten(pair.first.Scalar(), kLongestQuote)));
  }
}

std::optional<YAML::Node> YamlMapping::take(const std::string& key) {
  auto item = unread_.extract(key);
  if (!item) return std::nullopt;
  return item.mapped();
}

std::string YamlMapping::text(const std::string& key, const std::string& fallback) {
  const std::optional<YAML::Node> value = take(key);
  return value ? scalar_of(*value, key) : fallback;
}

std::string YamlMapping::required(const std::string& key) {
  std::string value = text(key);
  if (value.empty()) fail(fmt::format("'{}' is missing", key));
  return value;
}

bool YamlMapping::flag(const std::string& key, bool fallback) {
  const std::optional<YAML::Node> value = take(key);
  return value ? flag_of(*value, key) : fallback;
}

std::vector<std::string> YamlMapping::list(const std::string& key, const std::vector<std::string>& fallback) {
  const std::optional<YAML::Node> value = take(key);
  if (!value) return fallback;
  if (!value->IsSequence()) return {scalar_of(*value, key)};
  std::vector<std::string> items;
  for (const YAML::Node& item : *value) items.push_back(scalar_of(item, key));
  return items;
}

std::size_t YamlMapping::index_of(const YAML::Node& value, const std::string& key,
                                  std::span<const std::string_view> names) {
  const std::vector<std::string> choices(names.begin(), names.end());
  return std::ranges::find(choices, choice_of(value, key, choices)) - choices.begin();
}

void YamlMapping::finish() const {
  for (const auto& pair : node_) {
    if (has(pair.first.Scalar()))
      reject(pair.first, fmt::format("unknown key '{}'", shorten(pair.first.Scalar(), kLongestQuote)));
  }
}

}  // namespace whichrank
