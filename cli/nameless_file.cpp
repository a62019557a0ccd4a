#include "cli/nameless_file.h"

#include <unistd.h>

#include <cstdlib>
#include <vector>

namespace whichrank::cli {
namespace {

class BlockFile final : public diagnosis::BlockStore {
 public:
  explicit BlockFile(Descriptor file) : file_(std::move(file)) {}

  Result<> add(std::string_view block) override {
    if (::write(file_.get(), block.data(), block.size()) != std::ssize(block)) return Error{kTemporaryFolderIsFull};
    offsets_.push_back(offsets_.back() + block.size());
    return {};
  }

  Result<std::string> read(std::size_t index) const override {
    std::string block(offsets_.at(index + 1) - offsets_[index], '\0');
    if (::pread(file_.get(), block.data(), block.size(), static_cast<off_t>(offsets_[index])) != std::ssize(block))
      return system_error("read", "a temporary file");
    return block;
  }

 private:
  Descriptor file_;
  std::vector<std::size_t> offsets_{0};  // of each block, and of the file's end
};

}  // namespace

Result<Descriptor> open_nameless_file() {
  const std::string folder = environment("TMPDIR").empty() ? "/tmp" : environment("TMPDIR");
  std::string path = folder + "/whichrank-XXXXXX";
  Descriptor file(::mkstemp(path.data()));
  if (!file) return system_error("write in", folder);
  ::unlink(path.c_str());
  return file;
}

Result<std::unique_ptr<diagnosis::BlockStore>> open_block_file() {
  Result<Descriptor> file = open_nameless_file();
  if (!file) return file.error();
  return std::unique_ptr<diagnosis::BlockStore>(std::make_unique<BlockFile>(std::move(*file)));
}

}  // namespace whichrank::cli
