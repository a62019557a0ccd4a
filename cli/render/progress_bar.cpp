#include "cli/render/progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace whichrank::cli {

ProgressBar::ProgressBar(std::uint64_t total)
    : total_(total), on_terminal_(isatty(STDERR_FILENO) == 1), next_draw_(steady_now() + 300ms) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::advance(std::uint64_t bytes) {
  constexpr std::uint64_t kWidth = 30;
  done_ += bytes;
  if (!on_terminal_ || steady_now() < next_draw_) return;
  next_draw_ = steady_now() + 100ms;
  drawn_ = true;
  // A pipe's size is not known.
  const std::string text = done_ > total_
                               ? fmt::format("{} MiB", done_ >> 20)
                               : fmt::format("[{:<{}}] {} of {} MiB", std::string(kWidth * done_ / total_, '#'), kWidth,
                                             done_ >> 20, total_ >> 20);
  std::fputs(("\rReading " + text + "\x1b[K").c_str(), stderr);
}

}  // namespace whichrank::cli
