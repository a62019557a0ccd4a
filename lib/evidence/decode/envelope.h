#pragma once

#include <string>
#include <string_view>

namespace whichrank::diagnosis {

// Labels that look like ordinary text, and are believed only where most lines of a file have them.
enum class LabelStyle { none, stern, stern_with_namespace, srun, pdsh };

// A line without what collectors and launchers put around it. The views last as long as the line and its Unwrapper.
struct Record {
  std::string_view text;
  std::string_view stamp;
  std::string_view pod;
  std::string_view host;
  std::string_view task;
  bool partial = false;  // the next record of the same stream continues it
  bool from_stderr = false;
  bool decoded = false;  // from JSON, so it may hold bytes that the raw line did not
};

// Opens the records of container runtimes and log stores.
class Unwrapper {
 public:
  Record unwrap(std::string_view line);

 private:
  bool unwrap_json(std::string_view line, Record& record);

  std::string text_;
  std::string stamp_;
  std::string pod_;
};

// Moves the prefixes of kubectl, stern, mpirun, srun and pdsh, however stacked, from the text into their fields.
void peel_prefixes(Record& record, LabelStyle style);

// Without colour and cursor sequences.
void strip_escapes(std::string_view text, std::string& out);

}  // namespace whichrank::diagnosis
