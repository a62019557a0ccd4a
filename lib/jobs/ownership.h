#pragma once

#include "lib/jobs/pod_marks.h"

// Whoever creates a pod can write any of these marks, so they inform, and must decide nothing.
namespace whichrank::jobs {

inline constexpr std::size_t kLongestOwner = 100;  // and the longest queue

// One printable line each; empty if nothing says.
std::string owner_of(const PodMarks& pod);
std::string queue_of(const PodMarks& pod);

}  // namespace whichrank::jobs
