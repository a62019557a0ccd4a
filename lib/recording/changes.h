#pragma once

#include "lib/judge/job_judge.h"

// A judge's input as JSON. An object lists only the fields that changed, and numbers are exact. The readers take
// untrusted input.
namespace whichrank::recording {

inline constexpr std::size_t kMostPods = 8192;

// A JSON object's text. Empty if it would be longer than `limit`, or has more than kMostPods pods.
std::optional<std::string> encode_changes(const judge::JobEvidence& before, const judge::JobEvidence& after,
                                          std::size_t limit);
// Pointers change exactly where they did when it was written.
Result<> apply_changes(const Json& changes, judge::JobEvidence& evidence);

Json to_json(const judge::JudgePolicy& policy);
Json to_json(const judge::JobMemory& memory);
Json to_json(const jobs::Refusal& refusal);
jobs::Refusal refusal_from_json(const Json& json);
judge::JudgePolicy policy_from_json(const Json& json);
judge::JobMemory memory_from_json(const Json& json);

}  // namespace whichrank::recording
