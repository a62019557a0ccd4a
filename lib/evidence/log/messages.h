#pragma once

#include <cstdint>
#include <vector>

#include "lib/evidence/log/origin.h"
#include "lib/evidence/log/shapes.h"
#include "lib/rules/catalogue.h"

namespace whichrank::diagnosis {

// A part of a line that a rule matches. Its views last as long as the batch.
struct Message {
  std::size_t rule = 0;
  std::size_t line = 0;  // in the batch
  std::string_view text;
  std::size_t anchor = 0;  // where in `text` the rule's own text starts
  Origin origin;
};

// Finds the messages in a batch of lines.
class MessageFinder {
 public:
  explicit MessageFinder(const Catalogue& catalogue);

  // Valid until the next call.
  const std::vector<Message>& find(const Batch& batch);

 private:
  struct Candidate {
    std::uint32_t rule = 0;
    std::uint32_t start = 0;
    auto operator<=>(const Candidate&) const = default;
  };

  void choose(const Batch& batch, std::size_t line, std::size_t begin, std::size_t end);

  bool matches(std::size_t rule, std::string_view text);

  const Catalogue& catalogue_;
  ShapeScanner scanner_;
  std::array<std::uint64_t, 2048>
      answers_{};  // of recent tests: a hash of rule and shape, with the answer as its low bit
  std::vector<Candidate> candidates_;
  std::vector<Message> messages_;
};

}  // namespace whichrank::diagnosis
