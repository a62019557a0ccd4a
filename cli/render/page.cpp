#include "cli/render/page.h"

#include <fmt/core.h>

#include "cli/render/html.h"
#include "lib/base/text.h"

namespace whichrank::cli {

std::string escape(std::string_view text) {
  std::string out;
  for (const char c : printable(text)) {
    const bool special = c == '&' || c == '<' || c == '>' || c == '"' || c == '\'';
    out += special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return out;
}

std::string section(std::string_view title, const std::string& body) {
  return body.empty() ? "" : fmt::format("<section><h2>{}</h2>\n{}</section>\n", title, body);
}

std::string fill_page(const std::map<std::string_view, std::string>& parts) {
  std::string page;
  std::string_view rest = kReportPage;
  for (std::size_t open = 0; (open = rest.find("{{")) != std::string_view::npos;) {
    const std::size_t close = rest.find("}}", open);
    page.append(rest.substr(0, open)).append(parts.at(rest.substr(open + 2, close - open - 2)));
    rest.remove_prefix(close + 2);
  }
  return page.append(rest);
}

}  // namespace whichrank::cli
