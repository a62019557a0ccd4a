#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace whichrank::diagnosis {

// How a terminal or an editor broke long lines, if one did.
class Wrapping {
 public:
  // From the first lines of a file.
  static Wrapping learn(const std::vector<std::string_view>& lines);

  explicit operator bool() const { return width_ > 0; }

  // Whether `next` is the rest of `piece`, which is the last piece so far of `whole`.
  bool continues(std::string_view whole, std::string_view piece, std::string_view next) const;

  // What the break took out of the line.
  std::string_view joint(std::string_view piece) const;

 private:
  enum class Kind { at_column, after_space, in_place_of_space };

  // The pieces that would be joined to their next lines.
  std::vector<std::string_view> broken(const std::vector<std::string_view>& lines) const;

  std::size_t width_ = 0;
  Kind kind_ = Kind::at_column;
};

}  // namespace whichrank::diagnosis
