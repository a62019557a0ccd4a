#pragma once

#include <unordered_map>

#include "lib/model/digest.h"

namespace whichrank::op {

// When a huge job times out, every rank follows its timeout with the same few messages, and those would take most of
// the operator's memory. This keeps each such message from a limited number of pods.
class RepeatedMessages {
 public:
  static constexpr std::size_t kPodsThatKeepAMessage = 64;

  explicit RepeatedMessages(std::size_t keepers = kPodsThatKeepAMessage) : most_keepers_(keepers) {}

  // A rank's first failure always stays, as does any graver one, and any message whose values other pods do not share.
  void drop_from(Digest& digest, const std::string& pod_uid);
  void clear() { keepers_ = {}; }

 private:
  bool is_kept_by(const Observation& observation, std::uint64_t pod);

  std::size_t most_keepers_;
  std::unordered_map<std::uint64_t, std::vector<std::uint64_t>> keepers_;  // hashes: of a message, and of its pods
};

}  // namespace whichrank::op
