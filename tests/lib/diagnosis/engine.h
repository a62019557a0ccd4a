#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "lib/diagnosis/judge.h"
#include "lib/evidence/digester.h"
#include "tests/lib/diagnosis/simulation/simulation.h"

namespace whichrank::test {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const diagnosis::Catalogue& catalogue();

Verdict diagnose(const Files& files, const std::vector<PodState>& pods = {});
Verdict diagnose_log(const std::string& log);

// As a sidecar would read it.
Digest digest_of(const std::string& pod, const std::string& log);

std::vector<int> guilty_ranks(const Verdict& verdict);
std::string status_of(const Verdict& verdict, const std::string& cause);  // "" if it is not listed

// All that the form of the evidence must not change.
std::string gist(const Verdict& verdict);

std::vector<std::string> recording_names();
Files recording(const std::string& name);

std::string timeout_of(int rank, int sequence = 7);
std::string lost_peer_of(int rank);
std::string steps(int count);
// Of one frame, line 7 of `file`, with `prefix` before each line.
std::string traceback(const std::string& prefix, const std::string& file, const std::string& exception);
std::string gzip(std::string_view text);

}  // namespace whichrank::test
