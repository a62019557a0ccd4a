#pragma once

#include <vector>

#include "lib/probes/gpu.h"

namespace whichrank::probes {

// The memory test of one GPU, which must never cause another process to be refused memory.
//
// Nothing tells a pod that its GPU is time-sliced, and an idle GPU may get a user at any moment. But a process must
// create a context before it can allocate, which takes memory and tens of milliseconds. So the test leaves room for
// that context, watches the free memory, and gives everything back as soon as it falls. From then on the GPU counts
// as shared, and gets only a small test.
class MemoryTest {
 public:
  MemoryTest(const Gpu& gpu, Reporter& reporter) : gpu_(gpu), reporter_(reporter) {}

  // Holds no memory afterwards, unless the GPU has hung or failed.
  void run(ProbeStep& step);

 private:
  enum class Pass { take_and_fill, verify };

  // Each of these returns false, with work still queued, once another process has come.
  bool sweep(ProbeStep& step);
  bool sweep_pieces(std::size_t first, Pass pass, Pattern pattern, double& seconds);
  bool sweep_and_release_pieces(Pattern pattern);
  bool wait_while_alone(int event);
  bool is_alone();

  bool must_share() const;
  std::uint64_t bytes_to_take() const;
  void take_piece();
  void release(Buffer& piece);

  const Gpu& gpu_;
  Reporter& reporter_;
  std::vector<Buffer> pieces_;
  std::uint64_t held_ = 0;
  std::uint64_t most_available_ = 0;  // the most that has been free or ours at one time
  std::uint64_t taken_by_others_ = 0;
};

}  // namespace whichrank::probes
