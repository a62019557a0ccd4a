#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace whichrank::diagnosis {

// Where the rows of a large export wait until their order is known. The caller supplies it, so judging does no I/O.
class BlockStore {
 public:
  virtual ~BlockStore() = default;

  virtual Result<> add(std::string_view block) = 0;
  // Blocks are numbered from 0, in the order in which they were added.
  virtual Result<std::string> read(std::size_t index) const = 0;
};

using OpenBlockStore = std::function<Result<std::unique_ptr<BlockStore>>()>;

}  // namespace whichrank::diagnosis
