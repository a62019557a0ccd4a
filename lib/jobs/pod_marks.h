#pragma once

#include <string>
#include <string_view>

#include "lib/base/json.h"

namespace whichrank::jobs {

// What controllers and schedulers have written on a pod's object, which must outlive this.
class PodMarks {
 public:
  explicit PodMarks(const Json& pod) : pod_(pod) {}

  std::string label(std::string_view key) const { return json_string(pod_, {"metadata", "labels", key}); }
  std::string annotation(std::string_view key) const { return json_string(pod_, {"metadata", "annotations", key}); }

  // Some controllers use an annotation where others use a label.
  std::string operator[](std::string_view key) const { return json_string(find(key), {}); }
  bool has(std::string_view key) const { return !find(key).is_null(); }

  // The owner that controls the pod; null if it has none.
  const Json& controller() const {
    for (const Json& owner : json_array(pod_, {"metadata", "ownerReferences"})) {
      if (json_bool(owner, {"controller"})) return owner;
    }
    return json_at(pod_, {"metadata", "ownerReferences", "none"});
  }

  const Json& pod() const { return pod_; }

 private:
  const Json& find(std::string_view key) const {
    const Json& label = json_at(pod_, {"metadata", "labels", key});
    return label.is_null() ? json_at(pod_, {"metadata", "annotations", key}) : label;
  }

  const Json& pod_;
};

}  // namespace whichrank::jobs
