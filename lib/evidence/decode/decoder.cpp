#include "lib/evidence/decode/decoder.h"

#define ZLIB_CONST
#include <utf8.h>
#include <zlib.h>

#include <new>

#include "lib/evidence/limits.h"

namespace whichrank::diagnosis {
namespace {

bool is_high_surrogate(char16_t unit) { return unit >= 0xD800 && unit < 0xDC00; }

}  // namespace

void Inflater::feed(std::string_view bytes, const TextSink& sink) {
  if (!decided_) {
    if (start_.empty() && bytes.size() == 1 && bytes[0] == '\x1f') start_ = bytes, bytes = {};
    if (bytes.empty()) return;
    decided_ = true;
    if ((start_ + std::string(bytes.substr(0, 2))).starts_with("\x1f\x8b")) {
      zlib_ = std::shared_ptr<z_stream>(new z_stream{}, [](z_stream* stream) {
        inflateEnd(stream);
        delete stream;
      });
      if (inflateInit2(zlib_.get(), 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
    }
    zlib_ ? expand(start_, sink) : sink(start_);
  }
  zlib_ ? expand(bytes, sink) : sink(bytes);
}

void Inflater::expand(std::string_view bytes, const TextSink& sink) {
  std::string buffer(64 << 10, '\0');
  zlib_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  zlib_->avail_in = bytes.size();
  for (bool full = false; problem_.empty() && (zlib_->avail_in > 0 || full);) {
    if (between_members_) inflateReset(zlib_.get());
    zlib_->next_out = reinterpret_cast<Bytef*>(buffer.data());
    zlib_->avail_out = buffer.size();
    const std::size_t available = zlib_->avail_in;
    const int status = inflate(zlib_.get(), Z_NO_FLUSH);
    const std::size_t size = buffer.size() - zlib_->avail_out;
    read_ += available - zlib_->avail_in;
    written_ += size;
    sink({buffer.data(), size});
    between_members_ = status == Z_STREAM_END;
    full = zlib_->avail_out == 0 && !between_members_;
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      problem_ = "its gzip data is damaged, so the rest was not read";
    } else if (expands_too_far(read_, written_)) {
      problem_ = "it expands more than " + std::to_string(kMaxExpansion) + " times, so the rest was not read";
    }
  }
}

void Inflater::finish(const TextSink& sink) {
  if (!decided_) sink(start_);
  if (zlib_ && !between_members_ && problem_.empty()) problem_ = "its gzip data ends early";
}

void Transcoder::feed(std::string_view bytes, const TextSink& sink) {
  constexpr std::size_t kEnoughToDecide = 4;
  if (encoding_ == Encoding::unknown) {
    const std::size_t wanted = std::min(bytes.size(), kEnoughToDecide - held_.size());
    held_ += bytes.substr(0, wanted);
    bytes.remove_prefix(wanted);
    if (held_.size() < kEnoughToDecide) return;
    decide(sink);
  }
  convert(bytes, sink);
}

void Transcoder::finish(const TextSink& sink) {
  if (encoding_ == Encoding::unknown) decide(sink);
}

void Transcoder::decide(const TextSink& sink) {
  std::string start;
  start.swap(held_);
  const auto is_ascii_pair = [&](std::size_t letter) {
    return start.size() == 4 && start[letter] != 0 && start[letter + 2] != 0 && start[1 - letter] == 0 &&
           start[3 - letter] == 0;
  };
  const bool little_mark = start.starts_with("\xFF\xFE");
  const bool big_mark = start.starts_with("\xFE\xFF");
  encoding_ = little_mark || is_ascii_pair(0) ? Encoding::utf16_little
              : big_mark || is_ascii_pair(1)  ? Encoding::utf16_big
                                              : Encoding::utf8;
  const std::size_t mark = little_mark || big_mark ? 2 : start.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  convert(std::string_view(start).substr(mark), sink);
}

void Transcoder::convert(std::string_view bytes, const TextSink& sink) {
  if (encoding_ == Encoding::utf8) return sink(bytes);
  held_ += bytes;
  const std::size_t low = encoding_ == Encoding::utf16_little ? 0 : 1;
  std::u16string units;
  for (std::size_t at = 0; at + 1 < held_.size(); at += 2) {
    const auto low_byte = static_cast<unsigned char>(held_[at + low]);
    const auto high_byte = static_cast<unsigned char>(held_[at + 1 - low]);
    units += static_cast<char16_t>(high_byte << 8 | low_byte);
  }
  // A high surrogate waits for its other half, which the library would look for past the end.
  const bool ends_in_half = !units.empty() && is_high_surrogate(units.back());
  held_.erase(0, 2 * (units.size() - (ends_in_half ? 1 : 0)));
  while (!units.empty() && is_high_surrogate(units.back())) units.pop_back();
  std::string out;
  utf8::unchecked::utf16to8(units.begin(), units.end(), std::back_inserter(out));
  sink(out);
}

}  // namespace whichrank::diagnosis
