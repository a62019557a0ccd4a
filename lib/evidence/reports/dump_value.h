#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "lib/base/result.h"

namespace whichrank::diagnosis {

// Plain data from a pickle or from JSON. A container that a pickle names twice is held once, so nothing can expand.
class DumpValue {
 public:
  struct Value {
    enum class Kind : std::uint8_t { none, number, text, list, dictionary };
    Kind kind = Kind::none;
    std::uint32_t size = 0;  // of a text
    union {
      std::int64_t number = 0;  // or the index of a container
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

  // Reads data only: an opcode that would import or call anything is an error. `bytes` must outlive the result.
  static Result<DumpValue> from_pickle(std::string_view bytes);
  static Result<DumpValue> from_json(std::string_view text);

  Value root() const { return root_; }

  // A list's items, or a dictionary's keys and values in turn. Empty for anything else.
  std::span<const Value> items(Value container) const;

  static constexpr std::size_t kMostKeys = 64;  // a record has no more

  // Looks among a dictionary's first kMostKeys keys.
  Value field(Value dictionary, std::string_view key) const;

 private:
  friend class PickleReader;
  friend class JsonReader;

  // A container's place in `items_`. A dump has tens of thousands, and an allocation for each would cost most of the
  // time.
  struct Range {
    std::uint32_t begin = 0;
    std::uint32_t size = 0;
  };

  Value add_container(Value::Kind kind) {
    containers_.emplace_back();
    values_ += 2;
    return {.kind = kind, .number = static_cast<std::int64_t>(containers_.size() - 1)};
  }

  // Both are false once the dump holds too many values.
  bool append(Value container, std::span<const Value> added);
  bool spend(std::size_t values);

  Value root_;
  std::vector<Range> containers_;
  std::vector<Value> items_;
  std::unordered_set<std::string> texts_;
  std::size_t values_ = 0;
};

}  // namespace whichrank::diagnosis
