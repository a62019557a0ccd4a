#pragma once

#include <string>
#include <string_view>

#include "lib/base/result.h"

// A recording as a string of a Kubernetes object: gzip, and then base64.
namespace whichrank::recording {

std::string pack(std::string_view recording);
// For untrusted input.
Result<std::string> unpack(std::string_view packed);

// What a cut stream holds is returned too. More than kLargestRecording is an error.
Result<std::string> gunzip(std::string_view compressed);

}  // namespace whichrank::recording
