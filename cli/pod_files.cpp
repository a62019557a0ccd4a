#include "cli/pod_files.h"

#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/base/yaml.h"
#include "lib/jobs/pod.h"

namespace whichrank::cli {
namespace {

// `budget` counts values, which aliases could otherwise multiply without end.
Json to_json(const YAML::Node& node, int depth, int& budget) {
  if (--budget < 0 || depth > kMaxJsonDepth) throw YAML::Exception(node.Mark(), "it is too large or too deep");
  Json json;
  if (node.IsMap()) {
    for (const auto& pair : node) json[pair.first.Scalar()] = to_json(pair.second, depth + 1, budget);
  } else if (node.IsSequence()) {
    for (const YAML::Node& item : node) json.push_back(to_json(item, depth + 1, budget));
  } else if (node.IsScalar()) {
    const bool is_quoted = node.Tag() == "!";
    const auto number = parse_int(node.Scalar());
    json = number && !is_quoted ? Json(*number) : Json(node.Scalar());
  }
  return json;
}

Result<std::vector<Json>> objects_of_yaml(const std::string& text) {
  int budget = 2'000'000;
  std::vector<Json> objects;
  try {
    for (const YAML::Node& document : load_documents(text)) objects.push_back(to_json(document, 0, budget));
  } catch (const YAML::Exception& error) {
    return Error{"line " + std::to_string(error.mark.line + 1) + ": " + error.msg};
  }
  return objects;
}

// Turns what `kubectl describe pod` prints back into the parts of the object that give its state.
class DescriptionReader {
 public:
  std::vector<Json> read(std::string_view text) {
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      const std::size_t colon = line.find(':');
      if (colon == std::string_view::npos) continue;
      take(line.find_first_not_of(' '), trim(line.substr(0, colon)), std::string(trim(line.substr(colon + 1))));
    }
    return std::move(pods_);
  }

 private:
  static constexpr std::size_t kContainerIndent = 2;
  static constexpr std::size_t kStateIndent = 4;

  void take(std::size_t indent, std::string_view key, const std::string& value) {
    if (indent == 0) return take_pod_field(key, value);
    if (containers_ == nullptr) return;
    if (indent == kContainerIndent) {
      containers_->push_back({{"name", key}});
      ending_ = nullptr;
    } else if (indent == kStateIndent) {
      const bool ended = !containers_->empty() && value == "Terminated" && (key == "State" || key == "Last State");
      ending_ = ended ? &containers_->back()[key == "State" ? "state" : "lastState"]["terminated"] : nullptr;
    } else if (ending_ != nullptr && key == "Reason") {
      (*ending_)["reason"] = value;
    } else if (ending_ != nullptr && key == "Message") {
      (*ending_)["message"] = value;
    } else if (ending_ != nullptr && key == "Exit Code") {
      (*ending_)["exitCode"] = parse_int(value).value_or(1);
    }
  }

  void take_pod_field(std::string_view key, const std::string& value) {
    containers_ = ending_ = nullptr;
    if (key == "Name") pods_.push_back({{"metadata", {{"name", value}}}});
    if (pods_.empty()) return;
    Json& pod = pods_.back();
    if (key == "Namespace") pod["metadata"]["namespace"] = value;
    if (key == "Node" && value != "<none>") pod["spec"]["nodeName"] = value.substr(0, value.find('/'));
    if (key == "IP") pod["status"]["podIP"] = value;
    if (key == "Status") pod["status"]["phase"] = value;
    if (key == "Reason") pod["status"]["reason"] = value;
    if (key == "Message") pod["status"]["message"] = value;
    if (key == "Init Containers") containers_ = &pod["status"]["initContainerStatuses"];
    if (key == "Containers") {
      pod["kind"] = "Pod";
      containers_ = &pod["status"]["containerStatuses"];
    }
  }

  std::vector<Json> pods_;
  Json* containers_ = nullptr;
  Json* ending_ = nullptr;
};

}  // namespace

bool describes_objects(std::string_view head) {
  static const RE2 start(
      R"(^\s*(?:Name: +\S+\s+Namespace: |(?:---\s+)?apiVersion: |\{\s*"apiVersion":|\{\s*"kind":\s*"Pod))");
  return RE2::PartialMatch({head.data(), head.size()}, start);
}

Result<std::vector<PodState>> read_pod_states(const std::string& text) {
  // JSON is YAML too.
  const Result<std::vector<Json>> objects =
      trim(text).starts_with("Name:") ? DescriptionReader().read(text) : objects_of_yaml(text);
  if (!objects) return objects.error();
  std::vector<PodState> states;
  const auto add = [&](const Json& object) {
    if (json_string(object, {"kind"}) == "Pod" && !json_string(object, {"status", "phase"}).empty())
      states.push_back(jobs::pod_of(object).state);
  };
  for (const Json& object : *objects) {
    add(object);
    for (const Json& item : json_array(object, {"items"})) add(item);
  }
  return states;
}

}  // namespace whichrank::cli
