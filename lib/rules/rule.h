#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/model/verdict_terms.h"
#include "lib/rules/weights.h"

namespace whichrank::diagnosis {

using Fields = std::map<std::string, std::string>;

// Next steps by framework, fabric or scheduler, in lower case.
using NextSteps = std::map<std::string, std::string>;

enum class Role {
  cause,      // a failure that can begin a chain
  follow_on,  // a failure that another one usually brings about
  warning,    // no failure alone, but it may explain one
  harmless,
  context,  // tells who is who, or how far the job got
};

enum class Blame {
  none,
  self,   // the process that printed it
  alone,  // likewise, but only if others are seen not to have it: a bad set-up usually hits every rank
  peer,   // the address that it names, if several hosts name the same one
  named,  // the ranks that it lists
  named_in_group,
};

// What a message tells the reader of a log, besides being recorded.
enum class Fact {
  none,
  frame,         // of a Python traceback
  exception,     // its last line
  ignored,       // the traceback that follows ends nothing
  chained,       // the exception just printed was caught
  waiting_code,  // a frame of the collective that failed
  worker_row,    // the rank of the exit that torchrun reports next
  worker_exit,
  worker_stopped,
  start,
  communicator,
  interface,
  transport,
  preflight,
  success,
  progress_report,  // PyTorch's counters for a group
  dump_request,
  traceback,         // its first line
  stack,             // the first line of a thread's stack, from faulthandler or py-spy
  retraction,        // the errors just before it ended nothing
  echo,              // the next line repeats NCCL's last warning, however old
  launcher_summary,  // torchrun gives up
  ready,             // start-up, or a wait, is over
  served,            // a server answered a request
  done,              // a process, a batch or a script ended well, which says less than `success`
  not_finite,        // a loss
  setting,           // its fields name the job's framework, fabric or scheduler
  end,               // of a whole file
  launch,            // a launcher starts, which its own retries do not print
};

// What the judge must know of a rule, beyond its weight. docs/rules.md explains each.
enum class Trait {
  vague,
  signal,
  removal,
  needs_failure,
  one_process,
  stop,
  final,
  parting,
  last_words,
  traps,
  trapped,
  not_finite,
  any_level,
};

struct Rule {
  std::string id;
  Role role = Role::cause;
  Fact fact = Fact::none;
  Fact follows = Fact::none;       // in place of `text`: the rule is tried on the lines after such a message
  std::vector<std::string> text;   // one of these must be in the message; none if the judge raises the rule itself
  std::vector<std::string> regex;  // and one of these, if there are any
  std::string unless;
  std::vector<std::string> capture;  // the first that matches gives the fields; none need match
  Fields fields;                     // as if captured

  std::string reason;
  int weight = 0;
  Blame blame = Blame::none;
  bool fatal = false;   // the job never goes on from it
  bool waited = false;  // the process was waiting for another
  Owner owner = Owner::unknown;
  std::string subject;  // of `says`, if the message is not about the process that printed it
  std::string says;
  std::vector<std::string> causes;
  std::string confirms;
  std::string next;
  std::vector<Trait> traits;
  std::string in_own_code;          // the rule that stands in if the traceback ends in the user's code
  std::string while_waiting;        // and if it ends in a wait for other processes
  std::vector<std::string> source;  // the upstream release and file that print the message
  std::vector<std::string> examples;

  bool is(Trait trait) const { return std::find(traits.begin(), traits.end(), trait) != traits.end(); }
  bool fails() const { return role == Role::cause || role == Role::follow_on; }
  // A launcher, a supervisor or a scheduler says that a process or the run has ended.
  bool reports_exit() const { return fact == Fact::worker_exit || is(Trait::final); }
};

// A value of the verdict's `reason`, and the defaults for its rules.
struct ReasonEntry {
  std::string id;
  std::string meaning;
  Owner owner = Owner::unknown;
  int weight = 0;
  Blame blame = Blame::none;
  std::string says;
  std::vector<std::string> causes;
  std::string next;
  bool communication = false;  // a collective or its transport failed, which fails a job whose containers still run
  NextSteps next_on;
};

struct CauseEntry {
  std::string id;
  Owner owner = Owner::unknown;
  std::string why;
  std::string next;
  NextSteps next_on;
  std::vector<std::string> unfit_on;  // fabrics on which it cannot be the cause
  bool at_start = false;              // it would have struck before the first step
};

std::string_view to_string(Role role);

// Replaces {name} and {name|fallback}. A part in << >> is left out unless all of its names have values.
std::string fill(std::string_view pattern, const Fields& values);

}  // namespace whichrank::diagnosis
