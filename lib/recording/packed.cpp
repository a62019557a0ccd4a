#include "lib/recording/packed.h"

#define ZLIB_CONST
#include <fmt/core.h>
#include <nettle/base64.h>
#include <zlib.h>

#include "lib/recording/recorder.h"

namespace whichrank::recording {
namespace {

constexpr int kGzipWindow = MAX_WBITS + 16;

z_stream stream_over(std::string_view input) {
  return {.next_in = reinterpret_cast<const Bytef*>(input.data()), .avail_in = static_cast<uInt>(input.size())};
}

}  // namespace

std::string pack(std::string_view recording) {
  z_stream stream = stream_over(recording);
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  std::vector<Bytef> compressed(deflateBound(&stream, recording.size()));
  stream.next_out = compressed.data();
  stream.avail_out = compressed.size();
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  std::string text(BASE64_ENCODE_RAW_LENGTH(stream.total_out), '\0');
  base64_encode_raw(text.data(), stream.total_out, compressed.data());
  return text;
}

Result<std::string> unpack(std::string_view packed) {
  std::string compressed(BASE64_DECODE_LENGTH(packed.size()), '\0');
  std::size_t size = 0;
  base64_decode_ctx context{};
  base64_decode_init(&context);
  if (base64_decode_update(&context, &size, reinterpret_cast<std::uint8_t*>(compressed.data()), packed.size(),
                           packed.data()) == 0) {
    return Error{"it is not base64"};
  }
  compressed.resize(size);
  return gunzip(compressed);
}

Result<std::string> gunzip(std::string_view compressed) {
  z_stream stream = stream_over(compressed);
  std::string text;
  std::string piece(64 << 10, '\0');
  int status = inflateInit2(&stream, kGzipWindow);
  while (status == Z_OK && text.size() <= kLargestRecording) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    text.append(piece, 0, piece.size() - stream.avail_out);
  }
  inflateEnd(&stream);
  if (text.size() > kLargestRecording) return Error{fmt::format("it is larger than {} MiB", kLargestRecording >> 20)};
  if (status != Z_STREAM_END && status != Z_BUF_ERROR) return Error{"its compressed data is damaged"};
  return text;
}

}  // namespace whichrank::recording
