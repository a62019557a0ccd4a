#pragma once

#include <string>
#include <string_view>

namespace whichrank::diagnosis {

// `text` with tokens, keys and passwords replaced by "***". Mask before cutting: half a secret is not recognised.
std::string mask_secrets(std::string_view text);

// What may be shown of a line of a log: printable, masked, and at most `limit` bytes.
std::string quote(std::string_view line, std::size_t limit);

}  // namespace whichrank::diagnosis
