#pragma once

#include <unistd.h>

#include <string>
#include <string_view>
#include <utility>

#include "lib/base/result.h"

namespace whichrank {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// "cannot ACTION PATH: reason", from errno.
Error system_error(std::string_view action, std::string_view path);

// The whole file; more than `limit` bytes is an error.
Result<std::string> read_file(const std::string& path, std::size_t limit = 1 << 20);

// Writes in place, because the termination log is a bind mount and cannot be replaced.
Result<> write_file(const std::string& path, std::string_view content);

// The variable's value, or "" if it is unset.
std::string environment(const char* name);

}  // namespace whichrank
