#pragma once

#include <map>
#include <string>

// What the HTML reports have in common.
namespace whichrank::cli {

std::string escape(std::string_view text);

// Empty if `body` is.
std::string section(std::string_view title, const std::string& body);

// report.html, with the HTML for its reason, state, summary and body.
std::string fill_page(const std::map<std::string_view, std::string>& parts);

}  // namespace whichrank::cli
