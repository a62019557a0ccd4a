// A site's own profiler, which has only version 4 of the interface.
extern "C" {
const char* ncclProfiler_v4[6] = {"the site's"};  // NOLINT(readability-identifier-naming)
}
