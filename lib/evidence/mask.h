#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace whichrank::diagnosis {

// A line and its secrets. A part of it is masked by what the whole line shows, because a secret that is
// cut in two, or cut off from its name, is not recognised. The line must outlive this.
class MaskedLine {
 public:
  explicit MaskedLine(std::string_view line) : line_(line) {}

  // Those bytes of the line, with "***" for each secret.
  std::string part(std::size_t begin, std::size_t size = std::string_view::npos) const;

  // What may be shown of `text`, which was taken from the line: printable, masked, and at most `limit` bytes.
  std::string quote(std::string_view text, std::size_t limit) const;

 private:
  // By their place in the line. They are searched for when first needed.
  const std::vector<std::string_view>& secrets() const;

  std::string_view line_;
  mutable std::optional<std::vector<std::string_view>> secrets_;
};

// `text` with tokens, keys and passwords replaced by "***".
std::string mask_secrets(std::string_view text);

// What may be shown of a whole line.
std::string quote(std::string_view line, std::size_t limit);

}  // namespace whichrank::diagnosis
