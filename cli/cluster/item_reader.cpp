#include "cli/cluster/item_reader.h"

#include <algorithm>
#include <array>

namespace whichrank::cli {
namespace {

constexpr std::size_t kLargestItem = 16 << 20;  // etcd takes 1.5 MiB
constexpr int kDepthOfListItems = 2;

// Only objects and arrays are left out, so a label of such a name stays.
constexpr auto kUnneededParts = std::to_array<std::string_view>(
    {"managedFields", "volumes", "volumeMounts", "securityContext", "tolerations", "affinity", "nodeSelector", "ports",
     "livenessProbe", "startupProbe", "lifecycle", "envFrom", "valueFrom", "allocatedResources", "user", "podIPs",
     "hostIPs", "topologySpreadConstraints"});

}  // namespace

// Returns where the string ends, or the bytes do.
std::size_t ItemReader::read_string(std::string_view bytes, std::size_t at) {
  const std::size_t start = at;
  bool is_escaped = is_escaped_;
  bool has_ended = false;
  while (at < bytes.size() && !has_ended) {
    const char c = bytes[at++];
    has_ended = c == '"' && !is_escaped;
    is_escaped = c == '\\' && !is_escaped;
  }
  is_escaped_ = is_escaped;
  is_in_string_ = !has_ended;
  if (skipped_depth_ == 0) kept().append(bytes.substr(start, at - start));
  return at;
}

void ItemReader::open(char bracket) {
  if (is_in_item_ && item_.ends_with("\":") && last_string_ + 2 <= item_.size()) {
    const std::string_view key = std::string_view(item_).substr(last_string_, item_.size() - last_string_ - 2);
    if (std::ranges::find(kUnneededParts, key) != kUnneededParts.end()) {
      item_ += "null";
      skipped_depth_ = 1;
      return;
    }
  }
  if (form_ == Form::events ? depth_ == 0 : depth_ == kDepthOfListItems && is_in_array_) is_in_item_ = true;
  if (++depth_ == kDepthOfListItems) is_in_array_ = bracket == '[';
  kept() += bracket;
}

void ItemReader::close(char bracket) {
  kept() += bracket;
  if (--depth_ != (form_ == Form::events ? 0 : kDepthOfListItems) || !is_in_item_) return;
  Result<Json> item = parse_json(item_);
  if (item) {
    take_(*std::move(item));
  } else {
    result_ = item.error();
  }
  item_.clear();
  is_in_item_ = false;
  if (form_ == Form::list) frame_ += '0';
}

void ItemReader::feed(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size() && result_;) {
    if (is_in_string_) {
      at = read_string(bytes, at);
      continue;
    }
    const char c = bytes[at++];
    const bool opens = c == '{' || c == '[';
    const bool closes = c == '}' || c == ']';
    is_in_string_ = c == '"';
    if (skipped_depth_ > 0) {
      skipped_depth_ += static_cast<int>(opens) - static_cast<int>(closes);
    } else if (opens) {
      open(c);
    } else if (closes) {
      close(c);
    } else if (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
      kept() += c;
      if (is_in_string_) last_string_ = kept().size();
    }
  }
  if (kept().size() > kLargestItem) result_ = Error{"an object is too large"};
}

Result<std::string> ItemReader::finish() {
  if (!result_) return Error{"kubectl's answer: " + result_.error().message};
  if (depth_ != 0) return Error{"kubectl's answer was cut short"};
  if (form_ == Form::events && frame_.empty()) return std::string();
  const Json list = parse_json(frame_).value_or({});
  if (!list.is_object() || !list.contains("items")) return Error{"kubectl's answer is not a list"};
  return json_string(list, {"metadata", "resourceVersion"});
}

}  // namespace whichrank::cli
