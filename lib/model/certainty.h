#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace whichrank {

// The closed list of facts that admit no other reading. docs/diagnosis.md says what each needs.
enum class Proof {
  uncaught_exception,  // the process died of it, with an exit that fits
  fatal_message,       // a message states the cause, and the process cannot survive it or exited at once
  calls_differ,        // a majority of a group made one call, and the culprit another in its place
  cluster_outcome,     // the kubelet or the control plane says why the pod ended
  failed_check,        // a check that tested the cause failed
  peer_cannot_start,   // the cluster says what stops a pod that the others are seen to wait for
  unrecorded,          // a stored verdict says "proven", and not by what
};

inline constexpr auto kProofNames =
    std::to_array<std::string_view>({"uncaught-exception", "fatal-message", "calls-differ", "cluster-outcome",
                                     "failed-check", "peer-cannot-start", "unrecorded"});

inline std::string_view to_string(Proof proof) { return kProofNames.at(static_cast<std::size_t>(proof)); }

// How sure a verdict is. It cannot be proven without naming its Proof.
class Certainty {
 public:
  static const Certainty likely;
  static const Certainty unknown;
  static constexpr Certainty proven_by(Proof proof) { return {true, proof}; }

  constexpr Certainty() = default;

  bool is_proven() const { return proof_.has_value(); }
  std::optional<Proof> proof() const { return proof_; }
  bool operator==(const Certainty&) const = default;

 private:
  constexpr Certainty(bool is_known, std::optional<Proof> proof) : is_known_(is_known), proof_(proof) {}

  bool is_known_ = false;
  std::optional<Proof> proof_;
};

inline constexpr Certainty Certainty::likely{true, std::nullopt};
inline constexpr Certainty Certainty::unknown{};

inline std::string_view to_string(Certainty certainty) {
  if (certainty.is_proven()) return "proven";
  return certainty == Certainty::likely ? "likely" : "unknown";
}

}  // namespace whichrank
