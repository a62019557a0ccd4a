#include "operator/publish/chat_message.h"

#include "lib/base/text.h"

namespace whichrank::op {
namespace {

// For use between backticks. Some chats find mentions and links even there, so a zero-width space breaks those up.
std::string inert(std::string_view text) {
  const std::string line = shorten(printable(text), 700);
  std::string escaped;
  for (std::size_t i = 0; i < line.size(); ++i) {
    switch (line[i]) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '`':
        escaped += '\'';
        break;
      default:
        escaped += line[i];
    }
    if (line[i] == '@' || line.compare(i, 3, "://") == 0) escaped += "\u200B";
  }
  return escaped;
}

}  // namespace

Json chat_message(const Json& diagnosis_object) {
  const auto field = [&](JsonPath path) { return inert(json_string(diagnosis_object, path)); };
  const bool withdrawn = json_bool(diagnosis_object, {"status", "withdrawn"});
  std::string text = "`" + field({"spec", "job", "kind"}) + " " + field({"metadata", "namespace"}) + "/" +
                     field({"spec", "job", "name"}) + "`" + (withdrawn ? " went on after all. Withdrawn: `" : ": `") +
                     field({"status", "reason"}) + "`\n```\n" + field({"status", "summary"}) + "\n";
  const auto add = [&](const std::string& label, const std::string& value) {
    if (!withdrawn && !value.empty()) text += label + ": " + value + "\n";
  };
  if (const std::string owner = field({"spec", "job", "owner"}); !owner.empty()) text += "Job's owner: " + owner + "\n";
  add("Culprit", field({"status", "culprit"}));
  add("Owner", field({"status", "owner"}));
  add("Next", field({"status", "next"}));
  return {{"text", text + "```"},
          {"parse", "none"},
          {"unfurl_links", false},
          {"unfurl_media", false},
          {"diagnosis", diagnosis_object}};
}

}  // namespace whichrank::op
