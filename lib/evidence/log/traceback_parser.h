#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "lib/evidence/log/rule_match.h"

namespace whichrank::diagnosis {

// What the traceback that ends in an error says of it.
struct Raised {
  enum class Site { unknown, own_code, waiting };

  bool is_exception = true;  // false if the line merely mentions one
  bool in_traceback = false;
  Site site = Site::unknown;
  std::optional<std::uint64_t> cause;  // the key of the exception that this one was raised from
};

// Follows the Python tracebacks and dumped stacks of each process, whose lines may interleave.
class TracebackParser {
 public:
  void on_header(const RuleMatch& seen);
  void on_ignored(const RuleMatch& seen);
  void on_chain(const RuleMatch& seen);
  void on_stack(const RuleMatch& seen);

  // Returns the place of a dumped stack, once: its innermost line of the user's code.
  std::optional<std::string> on_frame(RuleMatch& seen);

  // Ends the traceback, and gives `seen` what that says: its code, and whether anything caught it.
  Raised on_error(RuleMatch& seen);
  void on_recorded(const RuleMatch& seen, std::uint64_t key);

  // Whether a traceback was cut off at this line, before its exception.
  bool is_cut_off_at(std::int64_t order) const;

 private:
  static constexpr std::int64_t kNever = -1'000'000;

  struct Traceback {
    enum class Stage { frames, stack, ended };

    Stage stage = Stage::ended;
    std::int64_t last_line = kNever;
    std::int64_t ignored_at = kNever;
    std::size_t prefix = 0;   // the size of what stands before each of its frames
    std::size_t lead_in = 0;  // and of the sentence before its first line, until a frame is seen
    const char* printed = "";
    bool has_header = false;
    bool has_frames = false;
    bool ignored = false;
    bool chained = false;
    bool waits = false;
    bool in_transport = false;
    std::string code;
    std::string_view framework;
    std::optional<int> worker;  // SGLang names the worker on the first line only
    const Rule* ended_by = nullptr;
    std::optional<std::uint64_t> root;
  };

  Traceback& traceback_of(const RuleMatch& seen);
  static void begin(Traceback& traceback, const RuleMatch& seen);

  std::unordered_map<std::uint64_t, Traceback> by_process_;
  std::int64_t last_frame_ = kNever;  // of any process
};

}  // namespace whichrank::diagnosis
