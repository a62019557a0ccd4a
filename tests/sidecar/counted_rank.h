#pragma once

#include <fcntl.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <memory>

#include "lib/base/file.h"
#include "lib/model/counter_file.h"

namespace whichrank::test {

// The file that the NCCL plugin keeps for one live rank.
class CountedRank {
 public:
  CountedRank(const std::string& folder, int rank, int size)
      : file_(::open(fmt::format("{}/{}{}", folder, counter_file::kStem, rank).c_str(), O_RDWR | O_CREAT | O_CLOEXEC,
                     0600)) {
    // A lock of the open file, which a reader in this same process sees too.
    struct flock whole{};
    whole.l_type = F_WRLCK;
    EXPECT_EQ(::fcntl(file_.get(), F_OFD_SETLK, &whole), 0);
    counts_->header = {.magic = counter_file::kMagic, .began_ns = 1, .pid = 100 + rank, .rank = rank, .used = 1};
    counts_->communicators[0] = {.use = counter_file::kOpen, .rank = rank, .size = size, .id = 7};
  }

  void call_nccl() {
    ++counts_->communicators[0].queued;
    const std::size_t used = offsetof(counter_file::File, communicators) + sizeof(counter_file::Communicator);
    EXPECT_EQ(::pwrite(file_.get(), counts_.get(), used, 0), static_cast<ssize_t>(used));
  }

 private:
  Descriptor file_;
  std::unique_ptr<counter_file::File> counts_ = std::make_unique<counter_file::File>();
};

}  // namespace whichrank::test
