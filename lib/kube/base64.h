#pragma once

#include <string>
#include <string_view>

namespace whichrank::kube {

std::string base64(std::string_view bytes);

// Also reads the URL alphabet without padding, as in a token. "" if the text is neither.
std::string from_base64(std::string text);

}  // namespace whichrank::kube
