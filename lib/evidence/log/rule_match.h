#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/evidence/log/messages.h"
#include "lib/model/digest.h"
#include "lib/rules/rule.h"

namespace whichrank::diagnosis {

// A message with its place. Its fields are captured only on demand: a repeat needs none.
struct RuleMatch {
  const Matcher& matcher;
  const Message& message;
  const Batch::Line& line;
  const std::string& source;
  std::int64_t order;

  // A traceback's frames may put another rule in the place of the one that matched.
  const Rule* rule;
  Origin origin;

  bool handled = false;
  bool uncaught = false;
  Fields context;  // what the lines around it add to its fields

  std::optional<Fields> captured;
  std::string captured_host;

  Fields& fields();
  std::optional<int> take_number(const char* name);

  // The text before the rule's own.
  std::string_view before() const { return message.text.substr(0, message.anchor); }

  // A launcher's message is about the process that its rule captures, and not about the launcher.
  void adopt_named_process();

  // Equal for the lines of one process.
  std::uint64_t process_key() const;

  // Without `quoted`, it holds none of the log's sentences.
  Observation observe(bool quoted);
};

}  // namespace whichrank::diagnosis
