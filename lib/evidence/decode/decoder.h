#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct z_stream_s;

namespace whichrank::diagnosis {

using TextSink = std::function<void(std::string_view)>;

// Expands gzip, and passes anything else through.
class Inflater {
 public:
  void feed(std::string_view bytes, const TextSink& sink);
  void finish(const TextSink& sink);

  // Why the rest of the stream was not read, if it was not.
  const std::string& problem() const { return problem_; }

 private:
  void expand(std::string_view bytes, const TextSink& sink);

  std::string start_;
  bool decided_ = false;
  std::shared_ptr<z_stream_s> zlib_;
  bool between_members_ = false;
  std::uint64_t read_ = 0;
  std::uint64_t written_ = 0;
  std::string problem_;
};

// Turns UTF-16 into UTF-8 and drops a byte order mark.
class Transcoder {
 public:
  void feed(std::string_view bytes, const TextSink& sink);
  void finish(const TextSink& sink);

 private:
  enum class Encoding { unknown, utf8, utf16_little, utf16_big };

  void decide(const TextSink& sink);
  void convert(std::string_view bytes, const TextSink& sink);

  Encoding encoding_ = Encoding::unknown;
  std::string held_;
};

}  // namespace whichrank::diagnosis
