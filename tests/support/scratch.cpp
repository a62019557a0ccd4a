#include "tests/support/scratch.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace whichrank::test {
namespace {

std::string put(const std::string& path, std::string_view content, std::ios::openmode mode) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::ofstream file(path, std::ios::binary | mode);
  if (!(file << content)) throw std::runtime_error("cannot write " + path);
  return path;
}

}  // namespace

Scratch::Scratch() : root_(std::filesystem::temp_directory_path() / "whichrank-test-XXXXXX") {
  if (::mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot create " + root_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string Scratch::path(const std::string& relative) const {
  return relative.empty() ? root_ : root_ + "/" + relative;
}

std::string Scratch::write(const std::string& relative, std::string_view content) const {
  return put(path(relative), content, std::ios::trunc);
}

std::string Scratch::append(const std::string& relative, std::string_view content) const {
  return put(path(relative), content, std::ios::app);
}

}  // namespace whichrank::test
