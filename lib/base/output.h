#pragma once

#include <string>
#include <string_view>

// What the programs' text for people has in common.
namespace whichrank {

// "1 pod", "2 pods"
std::string counted(std::size_t count, std::string_view noun);

// "4 bytes", "17 KiB", "1.5 GiB"
std::string size_text(double bytes);

// Whether standard output is a terminal whose user has not turned colour off.
bool wants_colour();

}  // namespace whichrank
