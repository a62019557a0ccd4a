#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"

namespace whichrank::cli {

// How fully a job is watched, by what its running pods show.
struct Coverage {
  enum class Level {
    not_running,  // no pod runs, so there is nothing to watch
    none,
    partial,
    full,
  };
  Level level = Level::not_running;
  int by_sidecar = 0;               // running pods
  int by_agent = 0;                 // running pods
  std::vector<std::string> unseen;  // sentences, one for each kind of gap
};

// "not-running", "none", "partial" or "full"
std::string_view to_string(Coverage::Level level);

// It reads each pod's name, labels, annotations and phase, and the names, `resources` and `env` of its containers of
// both kinds.
Coverage coverage_of(std::span<const Json* const> pods);
Coverage coverage_of(const std::vector<Json>& pods);

}  // namespace whichrank::cli
