#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "lib/evidence/decode/batch.h"
#include "lib/rules/literals.h"

namespace whichrank::diagnosis {

// A hash of the text that does not see which digit stands in a digit's place.
std::uint64_t shape_of(std::string_view text);

// Searches lines for literals that hold no digit. A log repeats a few shapes of line with other numbers, and a line
// of a known shape has the hits of the last one, so most lines need no search.
class ShapeScanner {
 public:
  // With `remember` false every line is searched, and the literals may hold digits.
  ShapeScanner(Literals literals, bool remember) : scanner_(std::move(literals)), remember_(remember) {}

  // In the order of their ends, and valid until the next scan.
  const std::vector<Hit>& scan(const Batch& batch);

 private:
  struct Known {
    std::uint64_t shape = 0;
    std::uint8_t count = 0;
    std::array<std::uint16_t, 13> literals{};
    std::array<std::uint16_t, 13> ends{};
  };

  void search(const Batch& batch, std::size_t first, std::size_t end);

  LiteralScanner scanner_;
  bool remember_;
  std::size_t lines_ = 0;
  std::vector<Known> known_;  // by the low bits of the shape
  std::vector<std::uint64_t> shapes_;
  std::vector<Hit> hits_;
};

}  // namespace whichrank::diagnosis
