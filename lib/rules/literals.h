#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"

struct hs_database;
struct hs_scratch;

namespace whichrank::diagnosis {

struct Hit {
  std::uint32_t literal = 0;
  std::uint32_t end = 0;
};

// Many strings, searched for in one pass.
class Literals {
 public:
  Literals() = default;
  static Result<Literals> compile(const std::vector<std::string>& literals, bool ignore_case = false);

 private:
  friend class LiteralScanner;
  std::shared_ptr<hs_database> database_;
};

// The working memory of a search: one for each thread.
class LiteralScanner {
 public:
  explicit LiteralScanner(Literals literals);

  // In the order of their ends, and valid until the next scan.
  const std::vector<Hit>& scan(std::string_view text);

 private:
  Literals literals_;
  std::shared_ptr<hs_scratch> scratch_;
  std::vector<Hit> hits_;
};

}  // namespace whichrank::diagnosis
