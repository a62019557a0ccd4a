#include "lib/evidence/mask.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/evidence/secrets/secrets.h"

namespace whichrank::diagnosis {

const std::vector<std::string_view>& MaskedLine::secrets() const {
  if (secrets_) return *secrets_;
  SecretParts& found = secrets_.emplace();
  find_named_secrets(line_, found);
  find_shaped_secrets(line_, found);
  std::ranges::sort(found, {}, [](std::string_view secret) { return secret.data(); });
  return found;
}

std::string MaskedLine::part(std::size_t begin, std::size_t size) const {
  const std::size_t end = begin + std::min(size, line_.size() - begin);
  std::string masked;
  std::size_t done = begin;
  for (const std::string_view secret : secrets()) {
    const std::size_t from = secret.data() - line_.data();
    const std::size_t to = std::min(from + secret.size(), end);
    if (from >= end || to <= done) continue;
    if (from > done) masked += line_.substr(done, from - done);
    if (from > done || done == begin) masked += "***";
    done = to;
  }
  return masked.append(line_.substr(done, end - done));
}

std::string MaskedLine::quote(std::string_view text, std::size_t limit) const {
  constexpr std::size_t kMostUnprintable = 1024;
  text = trim(text);
  const std::size_t begin = secrets().empty() ? std::string_view::npos : line_.find(text);
  const std::string masked = begin == std::string_view::npos ? std::string(text) : part(begin, text.size());
  return shorten(printable(std::string_view(masked).substr(0, limit + kMostUnprintable)), limit);
}

std::string mask_secrets(std::string_view text) { return MaskedLine(text).part(0); }

std::string quote(std::string_view line, std::size_t limit) {
  const std::string plain = printable(line);
  return MaskedLine(plain).quote(plain, limit);
}

}  // namespace whichrank::diagnosis
