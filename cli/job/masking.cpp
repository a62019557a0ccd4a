#include "cli/job/masking.h"

#include <re2/re2.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/evidence/mask.h"
#include "lib/evidence/secrets/secrets.h"
#include "lib/model/rank_variables.h"

namespace whichrank::cli {
namespace {

constexpr const char* kMask = "***";
constexpr std::size_t kShortestSecret = 8;     // shorter values, such as "true", are in every log
constexpr std::size_t kLongestCommand = 1024;  // of the arguments before a value
constexpr std::size_t kLongestLine = 1 << 20;

// Whether `lead` says that all of `value` is a secret.
bool announces_secret(const std::string& lead, const std::string& value) {
  const std::string line = lead + value;
  const std::string masked = diagnosis::MaskedLine(line).part(lead.size());
  return masked.find(kMask) != std::string::npos && masked != diagnosis::mask_secrets(value);
}

// Any variable may hold a secret, so only those that steer a job's communication keep their values.
bool is_job_setting(const std::string& name) {
  static const RE2 family("(?:NCCL|RCCL|TORCH|PYTORCH|GLOO|UCX|FI|OMPI|CUDA|NVIDIA|HSA|HIP|ROCR|PET|MASTER)_.*");
  return (RE2::FullMatch(name, family) || std::ranges::count(rank_variables(), name) > 0) &&
         !diagnosis::names_a_secret(name);
}

// Names tie the evidence together, and one such as sk-learn-... looks like a key.
bool holds_names(const std::string& key) {
  static const std::set<std::string> keys{"name",     "generateName", "namespace", "labels",
                                          "nodeName", "pod",          "node",      "source"};
  return keys.contains(key);
}

// These of a recording are hashes and ids, which the judge compares and which look like keys.
bool holds_names_or_ids(const std::string& key) {
  static const std::set<std::string> keys{"key", "recent", "uid", "group", "gpu", "boot_id", "rule", "src", "hosts"};
  return holds_names(key) || keys.contains(key);
}

std::string mask_text(std::string text, const Secrets& secrets) {
  // A secret that begins with another sorts after it, and must go first.
  for (auto secret = secrets.rbegin(); secret != secrets.rend(); ++secret) {
    for (std::size_t at = 0; (at = text.find(*secret, at)) != std::string::npos;)
      text.replace(at++, secret->size(), kMask);
  }
  return diagnosis::mask_secrets(text);
}

// Variables and HTTP headers are both a name and a value.
void mask_variables(Json& json, Secrets& secrets) {
  if (const std::string value = json_string(json, {"value"}); !value.empty() && json.contains("name")) {
    const std::string name = json_string(json, {"name"});
    if (diagnosis::names_a_secret(name) && value.size() >= kShortestSecret) secrets.insert(value);
    if (!is_job_setting(name)) json["value"] = kMask;
  }
  if (!json.is_structured()) return;
  for (Json& child : json) mask_variables(child, secrets);
}

// `lead` is the key or the arguments before the value, which may say that it is a secret.
void mask_strings(Json& json, const Secrets& secrets, bool (*is_kept)(const std::string&) = holds_names,
                  const std::string& lead = "") {
  if (json.is_string()) {
    const std::string text = json.get<std::string>();
    static const RE2 private_key("(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).*");
    std::string masked = announces_secret(lead, text) ? kMask : mask_text(text, secrets);
    RE2::Replace(&masked, private_key, R"(\1***)");
    json = std::move(masked);
  } else if (json.is_array()) {
    std::string before;
    for (Json& child : json) {
      const std::string text = json_string(child, {});
      mask_strings(child, secrets, is_kept, before);
      if (!text.empty()) before += text + " ";
      if (before.size() > kLongestCommand) before.erase(0, before.size() - kLongestCommand);
    }
  } else if (json.is_object()) {
    for (const auto& [key, child] : json.items()) {
      if (!is_kept(key)) mask_strings(child, secrets, is_kept, key + "=");
    }
  }
}

// Tools keep whole copies of an object, variables and all, in its annotations.
void drop_copies(Json& pod) {
  if (!json_at(pod, {"metadata", "annotations"}).is_object()) return;
  for (const auto& [key, value] : pod["metadata"]["annotations"].items()) {
    if (!key.starts_with("whichrank.dev/") && json_string(value, {}).find('{') != std::string::npos) value = kMask;
  }
}

}  // namespace

Secrets mask_record(JobRecord& record) {
  Secrets secrets;
  for (Json& pod : record.pods) {
    drop_copies(pod);
    mask_variables(pod, secrets);
  }
  for (Json& pod : record.pods) mask_strings(pod, secrets);
  mask_strings(record.diagnosis, secrets);
  if (record.refusal) record.refusal->message = mask_text(record.refusal->message, secrets);
  return secrets;
}

std::string mask_recording(std::string_view recording, const Secrets& secrets) {
  std::string masked;
  for (const std::string& line : split(recording, '\n')) {
    Result<Json> json = parse_json(line);
    if (json) mask_strings(*json, secrets, holds_names_or_ids);
    // The first line tells a recording by the order of its keys, and holds only names.
    masked += (!json ? "" : masked.empty() ? line : dump_json(*json)) + "\n";
  }
  return masked;
}

std::string LogMasker::mask_line() {
  static const RE2 key_begins(R"(-----BEGIN [A-Z ]*PRIVATE KEY-----\s*$)", RE2::Latin1);
  static const RE2 key_line(R"((^|\s)[A-Za-z0-9+/=]+(\s*)$)", RE2::Latin1);
  std::string line = std::exchange(line_, {});
  const bool is_key = in_private_key_ && RE2::Replace(&line, key_line, R"(\1***\2)");
  in_private_key_ = is_key || (line.find("PRIVATE KEY") != std::string::npos && RE2::PartialMatch(line, key_begins));
  return mask_text(std::move(line), secrets_);
}

void LogMasker::feed(std::string_view bytes) {
  std::string masked;
  for (std::size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
    line_ += bytes.substr(0, end);
    masked += mask_line() + "\n";
  }
  line_ += bytes;
  if (line_.size() > kLongestLine) masked += mask_line();
  sink_(masked);
}

void LogMasker::finish() { sink_(mask_line()); }

}  // namespace whichrank::cli
