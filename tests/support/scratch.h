#pragma once

#include <string>
#include <string_view>

namespace whichrank::test {

// A temporary folder, removed with its content.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string path(const std::string& relative = "") const;

  // Both create the folders above the file, and return its path.
  std::string write(const std::string& relative, std::string_view content) const;
  std::string append(const std::string& relative, std::string_view content) const;

 private:
  std::string root_;
};

}  // namespace whichrank::test
