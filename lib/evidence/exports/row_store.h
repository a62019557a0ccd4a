#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/evidence/exports/block_store.h"
#include "lib/evidence/exports/times.h"

namespace whichrank::diagnosis {

struct ExportRow {
  std::string text;
  std::string pod;
  std::string host;
  TimeReadings time;
  std::string odd_time;     // one that could not be read
  std::int64_t number = 0;  // its line in the export; in a JSON array, its place in the array
  bool is_line = false;     // a line of the file as it stands, and not a field of a record
};

// Keeps an export's rows until their order is known. All but the last few megabytes go to a BlockStore, if there is
// one.
class RowStore {
 public:
  explicit RowStore(OpenBlockStore open_store) : open_store_(std::move(open_store)) {}

  Result<> add(const ExportRow& row);

  // An error if the rows' order cannot be told.
  Result<> check_order() const;
  bool is_newest_first() const;
  // Whether dates such as 01/02/2026 were read with the month first, for want of any sign.
  bool guessed_month_first() const;

  // Oldest first, for as long as `visit` returns true.
  Result<> replay(const std::function<bool(const ExportRow&, std::optional<WallTime>)>& visit) const;

 private:
  // How time runs from each row to the next of its pod, under one reading of the dates.
  struct Course {
    bool fits = true;
    std::optional<WallTime> earliest;
    std::optional<WallTime> latest;
    std::size_t forwards = 0;
    std::size_t backwards = 0;
    std::unordered_map<std::string, WallTime> last;

    Seconds span() const { return earliest && latest ? *latest - *earliest : 0s; }
  };

  void follow_time(const ExportRow& row);
  void follow_tracebacks(std::string_view text);
  std::size_t reading() const;

  std::array<Course, 2> courses_;  // as in TimeReadings
  bool has_records_ = false;
  std::string odd_time_;
  bool after_frame_ = false;
  bool after_header_ = false;
  std::int64_t traceback_balance_ = 0;  // frames just after a traceback's first line, less those just before it

  std::string block_;
  OpenBlockStore open_store_;
  std::unique_ptr<BlockStore> store_;
  std::size_t stored_blocks_ = 0;
};

}  // namespace whichrank::diagnosis
