#pragma once

#include <boost/iterator/permutation_iterator.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "lib/base/result.h"
#include "lib/evidence/limits.h"

namespace whichrank::diagnosis {

// Plain data from a pickle or from JSON. A value that a pickle names twice is held once, so nothing can expand.
class DumpValue {
  using Index = std::uint32_t;  // into `values_`

 public:
  struct Value {
    enum class Kind : std::uint8_t { none, number, text, list, dictionary };
    Kind kind = Kind::none;
    std::uint32_t size = 0;  // of a text or a container
    union {
      std::int64_t number = 0;  // or where a container's items begin in `items_`
      const char* data;
    };

    static Value of(std::int64_t number) { return {.kind = Kind::number, .number = number}; }
    static Value of(std::string_view text) {
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is kept too
      return {.kind = Kind::text, .size = static_cast<std::uint32_t>(text.size()), .data = text.data()};
    }
    bool is_container() const { return kind == Kind::list || kind == Kind::dictionary; }
    std::string_view text() const { return kind == Kind::text ? std::string_view(data, size) : std::string_view(); }
    std::optional<std::int64_t> integer() const;  // a text of digits counts
  };

  struct Items {
    const Value* values = nullptr;
    std::span<const Index> indexes;

    std::size_t size() const { return indexes.size(); }
    bool empty() const { return indexes.empty(); }
    Value operator[](std::size_t i) const { return values[indexes[i]]; }
    Value front() const { return values[indexes.front()]; }
    Value back() const { return values[indexes.back()]; }
    auto begin() const { return boost::make_permutation_iterator(values, indexes.begin()); }
    auto end() const { return boost::make_permutation_iterator(values, indexes.end()); }
  };

  // Both take at most about `memory` bytes.
  // Reads data only: an opcode that would import or call anything is an error. `bytes` must outlive the result.
  static Result<DumpValue> from_pickle(std::string_view bytes, std::size_t memory = kMaxReportMemory);
  static Result<DumpValue> from_json(std::string_view text, std::size_t memory = kMaxReportMemory);

  Value root() const { return values_[root_]; }

  // A list's items, or a dictionary's keys and values in turn: the first `most` of them. Empty for anything else.
  Items items(Value container, std::size_t most = SIZE_MAX) const;

  static constexpr std::size_t kMostKeys = 64;  // a record has no more

  // Looks among a dictionary's first kMostKeys keys.
  Value field(Value dictionary, std::string_view key) const;

 private:
  friend class PickleReader;
  friend class JsonReader;

  Index add(Value value) {
    values_.push_back(value);
    return static_cast<Index>(values_.size() - 1);
  }

  // Reserves room for all that `size` bytes can hold, so that nothing is copied as it grows. Unused pages are free.
  DumpValue(std::size_t size, std::size_t memory);

  // Both are false once the dump has used up its memory. `bytes` are those that a reader holds beside the tree.
  bool append(Index container, std::span<const Index> added);
  bool spend(std::size_t bytes) {
    spent_ += bytes;
    return spent_ + values_.size() * sizeof(Value) + items_.size() * sizeof(Index) <= memory_;
  }

  Index root_ = 0;
  std::vector<Value> values_;
  // The items of every container. Most of a dump's items repeat an earlier value, so they are kept as indexes.
  std::vector<Index> items_;
  std::unordered_map<std::string, Index> texts_;  // of JSON
  std::size_t spent_ = 0;
  std::size_t memory_;
};

}  // namespace whichrank::diagnosis
