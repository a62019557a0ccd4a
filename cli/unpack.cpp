#include "cli/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <cerrno>
#include <utility>

#include "cli/nameless_file.h"
#include "cli/strays.h"
#include "lib/base/text.h"
#include "lib/evidence/limits.h"

namespace whichrank::cli {
namespace {

// One input, as libarchive sees it.
class Archive {
 public:
  explicit Archive(const Input& input) : reader_(input) {
    archive* const handle = handle_.get();
    ::archive_read_support_filter_gzip(handle);
    ::archive_read_support_filter_zstd(handle);
    ::archive_read_support_filter_xz(handle);
    ::archive_read_support_filter_bzip2(handle);
    ::archive_read_support_format_tar(handle);
    ::archive_read_support_format_zip_streamable(handle);
    ::archive_read_support_format_raw(handle);
    ::archive_read_support_format_empty(handle);
    status_ = ::archive_read_open(handle, this, nullptr, supply, nullptr);
    if (status_ == ARCHIVE_OK) advance();
    probing_ = false;
  }

  bool is_gzip() const { return probed_.starts_with("\x1f\x8b"); }

  // The Digester reads these by itself, and tells what it can of a gzip file that is cut short.
  bool is_plain_or_gzip() const {
    if (failed()) return is_gzip() || probed_.empty();
    const int filters = ::archive_filter_count(handle_.get());
    return (is_single_file() || probed_.empty()) && filters <= (is_gzip() ? 2 : 1);
  }

  bool is_single_file() const {
    const int format = ::archive_format(handle_.get());
    return format == ARCHIVE_FORMAT_RAW || format == ARCHIVE_FORMAT_EMPTY;
  }

  bool is_zip() const { return (::archive_format(handle_.get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_ZIP; }

  // Outermost first. Each is named as its program is.
  std::vector<std::string> compressions() const {
    std::vector<std::string> names;
    for (int i = ::archive_filter_count(handle_.get()) - 2; i >= 0; --i)
      names.emplace_back(::archive_filter_name(handle_.get(), i));
    return names;
  }

  // A warning is about a name's encoding, and leaves the content readable.
  bool has_member() const { return status_ == ARCHIVE_OK || status_ == ARCHIVE_WARN; }
  bool failed() const { return !has_member() && status_ != ARCHIVE_EOF; }
  void advance() { status_ = ::archive_read_next_header(handle_.get(), &entry_); }

  bool member_is_file() const { return ::archive_entry_filetype(entry_) == AE_IFREG; }

  std::string member_name() const {
    const char* const name = ::archive_entry_pathname(entry_);
    return name != nullptr ? name : "unnamed";
  }

  // Empty at the member's end, and after a failure.
  std::string_view read(std::string& buffer) {
    const la_ssize_t size = ::archive_read_data(handle_.get(), buffer.data(), buffer.size());
    if (size < 0) status_ = ARCHIVE_FATAL;
    return {buffer.data(), static_cast<std::size_t>(std::max<la_ssize_t>(size, 0))};
  }

  std::string problem() const {
    const char* const words = ::archive_error_string(handle_.get());
    return words != nullptr ? words : "it is damaged";
  }

  const std::string& probed() const { return probed_; }
  std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  static la_ssize_t supply(archive* handle, void* opaque, const void** bytes) {
    auto* const self = static_cast<Archive*>(opaque);
    const Result<std::string_view> piece = self->reader_.next();
    if (!piece) {
      ::archive_set_error(handle, EIO, "%s", piece.error().message.c_str());
      return -1;
    }
    if (self->probing_) self->probed_ += *piece;
    self->bytes_read_ += piece->size();
    *bytes = piece->data();
    return static_cast<la_ssize_t>(piece->size());
  }

  InputReader reader_;
  std::unique_ptr<archive, int (*)(archive*)> handle_{::archive_read_new(), ::archive_read_free};
  archive_entry* entry_ = nullptr;
  int status_ = ARCHIVE_FATAL;
  bool probing_ = true;
  std::string probed_;
  std::uint64_t bytes_read_ = 0;
};

// Such as "._train.log" and "__MACOSX/", which macOS adds.
bool is_hidden(const std::string& name) {
  return name.substr(name.rfind('/') + 1).starts_with('.') || name.find("/.git/") != std::string::npos;
}

// The command that runs `program` on an input, with `operands` after it. Empty if the input was a pipe.
std::string run_on(const Input& input, const std::string& program, const std::string& operands = "") {
  if (input.print_command)
    return input.print_command->empty() ? "" : *input.print_command + " | " + program + " -" + operands;
  return program + " " + shell_word(input.path.starts_with('-') ? "./" + input.path : input.path) + operands;
}

std::string member_command(const Archive& archive, Input outer) {
  const std::vector<std::string> compressions = archive.compressions();
  // tar sees to a file's compression by itself, but not to a pipe's.
  const bool is_tar_file =
      !archive.is_single_file() && !archive.is_zip() && !outer.print_command && compressions.size() < 2;
  if (!is_tar_file) {
    for (const std::string& program : compressions) outer.print_command = run_on(outer, program + " -dc");
  }
  if (archive.is_single_file()) return outer.print_command.value_or("");
  const std::string name = archive.member_name();
  const bool needs_no_option = !outer.print_command && !name.starts_with('-');
  if (archive.is_zip() && needs_no_option) return run_on(outer, "unzip -p", " " + shell_word(name));
  return run_on(outer, archive.is_zip() ? "bsdtar -xOf" : "tar -xOf",
                (name.starts_with('-') ? " -- " : " ") + shell_word(name));
}

class Unpacker {
 public:
  explicit Unpacker(Inputs& inputs) : inputs_(inputs) {}

  void add(Input input, int depth) {
    Archive archive(input);
    if (archive.is_plain_or_gzip()) {
      if (input.file && !input.offset) input.head = archive.probed();
      if (archive.is_gzip()) input.print_command = run_on(input, "gzip -dc");
      inputs_.files.push_back(std::move(input));
      return;
    }
    if (depth == 0) {
      outermost_ = &archive;
      outermost_start_ = spooled_;
    }
    Result<> done = Error{fmt::format("archives are nested more than {} deep", kMaxArchiveDepth)};
    if (depth < kMaxArchiveDepth) done = add_members(archive, input, depth);
    if (!done) inputs_.unread.push_back(fmt::format("cannot read all of {}: {}", input.name(), done.error().message));
  }

 private:
  Result<> add_members(Archive& archive, const Input& outer, int depth) {
    while (archive.has_member()) {
      if (++members_ > kMaxArchiveMembers) return Error{fmt::format("there are over {} members", kMaxArchiveMembers)};
      const std::string name = archive.member_name();
      const std::string path = archive.is_single_file() ? outer.path : outer.name() + "/" + name;
      if (const std::string note = stray_by_name(path); !note.empty()) {
        inputs_.skipped.push_back(note);
      } else if (archive.member_is_file() && !is_hidden(name)) {
        Result<Input> member = spool(archive, path);
        if (!member) return member.error();
        member->print_command = member_command(archive, outer);
        add(std::move(*member), depth + 1);
      }
      if (!archive.failed()) archive.advance();
    }
    if (archive.failed()) return Error{archive.problem()};
    return {};
  }

  Result<> open_spool() {
    Result<Descriptor> file = open_nameless_file();
    if (!file) return file.error();
    spool_ = std::make_shared<Descriptor>(std::move(*file));
    return {};
  }

  Result<Input> spool(Archive& archive, const std::string& path) {
    if (const Result<> opened = spool_ ? Result<>() : open_spool(); !opened) return opened.error();
    const std::uint64_t start = spooled_;
    for (std::string_view piece = archive.read(buffer_); !piece.empty(); piece = archive.read(buffer_)) {
      if (::pwrite(spool_->get(), piece.data(), piece.size(), static_cast<off_t>(spooled_)) != std::ssize(piece))
        return Error{kTemporaryFolderIsFull};
      spooled_ += piece.size();
      if (diagnosis::expands_too_far(outermost_->bytes_read(), spooled_ - outermost_start_))
        return Error{fmt::format("it expands to more than {} times its size", diagnosis::kMaxExpansion)};
      if (spooled_ > kMaxUnpackedBytes) return Error{fmt::format("it holds over {} GiB", kMaxUnpackedBytes >> 30)};
    }
    if (archive.failed() && spooled_ == start) return Error{archive.problem()};
    return Input{.path = path, .size = spooled_ - start, .file = spool_, .offset = start};
  }

  Inputs& inputs_;
  std::shared_ptr<Descriptor> spool_;
  std::uint64_t spooled_ = 0;
  std::size_t members_ = 0;
  const Archive* outermost_ = nullptr;  // all that is nested in it counts towards its expansion
  std::uint64_t outermost_start_ = 0;
  std::string buffer_ = std::string(128 << 10, '\0');
};

}  // namespace

void unpack(Inputs& inputs) {
  Unpacker unpacker(inputs);
  std::vector<Input> packed = std::exchange(inputs.files, {});
  for (Input& input : packed) unpacker.add(std::move(input), 0);
}

}  // namespace whichrank::cli
