#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include "lib/base/archive.h"

namespace whichrank {
namespace {

constexpr unsigned kPieceBytes = 128 << 10;
constexpr const char* kDamaged = "the archive is damaged or cut short";

}  // namespace

// The file is read through zlib, which passes on unchanged what is not gzip. libarchive's own gzip filter does not
// compare the checksum, so it would take a damaged bundle for a sound one.
struct ArchiveReader::State {
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file{nullptr, ::gzclose};
  std::string input = std::string(kPieceBytes, '\0');
  std::unique_ptr<archive, int (*)(archive*)> reader{::archive_read_new(), ::archive_read_free};
  bool opened = false;

  int fill() { return ::gzread(file.get(), input.data(), kPieceBytes); }

  bool has_sound_end() {
    while (fill() > 0) {
    }
    int status = Z_OK;
    ::gzerror(file.get(), &status);
    return status == Z_OK;
  }
};

ArchiveReader::ArchiveReader(const std::string& path) : state_(std::make_unique<State>()) {
  archive* const reader = state_->reader.get();
  ::archive_read_support_format_tar(reader);
  ::archive_read_support_format_zip_streamable(reader);
  ::archive_read_support_filter_zstd(reader);
  ::archive_read_support_filter_xz(reader);
  ::archive_read_support_filter_bzip2(reader);
  const auto supply = [](archive*, void* opaque, const void** bytes) -> la_ssize_t {
    auto* const state = static_cast<State*>(opaque);
    *bytes = state->input.data();
    return state->fill();
  };
  state_->file.reset(::gzopen(path.c_str(), "rbe"));
  state_->opened = state_->file && ::archive_read_open(reader, state_.get(), nullptr, supply, nullptr) == ARCHIVE_OK;
}

ArchiveReader::ArchiveReader(ArchiveReader&&) noexcept = default;
ArchiveReader& ArchiveReader::operator=(ArchiveReader&&) noexcept = default;
ArchiveReader::~ArchiveReader() = default;

Result<ArchiveReader::Member> ArchiveReader::next_member() {
  if (!state_->opened) return Error{kDamaged};
  archive_entry* entry = nullptr;
  const int status = ::archive_read_next_header(state_->reader.get(), &entry);
  if (status == ARCHIVE_EOF && state_->has_sound_end()) return Member();
  // A warning is about a name's encoding, and leaves the content readable.
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return Error{kDamaged};
  const char* const name = ::archive_entry_pathname(entry);
  Member member{.name = name != nullptr && *name != '\0' ? name : "unnamed"};
  if (::archive_entry_filetype(entry) == AE_IFREG) {
    member.kind = Member::Kind::file;
  } else if (::archive_entry_filetype(entry) == AE_IFDIR) {
    member.kind = Member::Kind::folder;
  } else if (const char* const target = ::archive_entry_symlink(entry)) {
    member.kind = Member::Kind::link;
    member.target = target;
  } else if (const char* const original = ::archive_entry_hardlink(entry)) {
    member.kind = Member::Kind::hard_link;
    member.target = original;
  }
  return member;
}

Result<std::string> ArchiveReader::next() {
  while (true) {
    const Result<Member> member = next_member();
    if (!member) return member.error();
    if (member->name.empty() || member->kind == Member::Kind::file) return member->name;
  }
}

Result<> ArchiveReader::read(const std::function<void(std::string_view)>& sink) {
  std::string piece(kPieceBytes, '\0');
  while (true) {
    const la_ssize_t count = ::archive_read_data(state_->reader.get(), piece.data(), piece.size());
    if (count < 0) return Error{kDamaged};
    if (count == 0) return {};
    sink({piece.data(), static_cast<std::size_t>(count)});
  }
}

}  // namespace whichrank
