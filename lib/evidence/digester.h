#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/evidence/exports/block_store.h"
#include "lib/evidence/log/advances.h"
#include "lib/model/digest.h"
#include "lib/rules/catalogue.h"

namespace whichrank::diagnosis {

struct DigesterOptions {
  // False keeps the log's own words out of the digest.
  bool quote = true;

  // For files that have ended. The start of each stream is held back to learn its form, so that dumps and reports,
  // wrapped lines and the merged output of several pods are recognised. Use digests() for the result.
  bool whole_files = false;
  // For a sidecar on its own: at each failure, forget the earlier ones that the pod has since made progress from.
  bool forget_when_passed = false;
  // For the rows of a large export among whole files. Without it they stay in memory.
  OpenBlockStore open_block_store;
};

// Reads one pod's evidence in bounded memory. Not for several threads at once.
class Digester {
 public:
  Digester(const Catalogue& catalogue, std::string pod, DigesterOptions options = {});
  Digester(Digester&&) noexcept;
  Digester& operator=(Digester&&) noexcept;
  ~Digester();

  // Streams may interleave, and chunks may end anywhere. Container runtimes' records and gzip are understood.
  std::size_t open(std::string source_name);
  void feed(std::size_t stream, std::string_view bytes);
  void close(std::size_t stream);

  // False once a stream is refused, as a gzip bomb is: the rest of it need not be read.
  bool wants_more(std::size_t stream) const;

  // A flight-recorder dump, whose name ends in its rank, a RAS report or a preflight report.
  // The same name again replaces it. Two RAS reports that agree, under two names, are evidence of a stall.
  Result<> add_report(std::string source_name, std::string_view whole);

  // Hints: RANK, WORLD_SIZE, PET_NODE_RANK, PET_NNODES, PET_NPROC_PER_NODE, JOB_COMPLETION_INDEX and their like.
  void set_environment(const std::map<std::string, std::string>& environment);

  // What follows comes from a new container.
  void on_container_restart();
  // The time of the lines that follow, where they have no stamp.
  void set_time(WallTime now);
  // Begins an epoch: what was last printed before it, or has no time, is no longer evidence.
  void forget_before(WallTime epoch);

  // Of whole files: each that may be evidence but could not be read to its end, with the cause.
  const std::vector<std::string>& unread() const;
  // Of whole files: each that is not empty and is no evidence, with the cause.
  const std::vector<std::string>& skipped() const;
  // Of whole files: whether any held a line of a log, a dump or a report.
  bool has_evidence() const;

  std::uint64_t lines() const;
  Advances advances() const;
  Digest digest() const;

  // One for each pod or task whose lines were found in whole files.
  std::vector<Digest> digests() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace whichrank::diagnosis
