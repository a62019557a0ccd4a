#include "lib/host/ranks/native_frames.h"

#include <algorithm>
#include <span>

#include "lib/host/ranks/frames.h"

namespace whichrank::host {
namespace {

using Prefixes = std::span<const std::string_view>;

constexpr std::string_view kDriverModules[] = {"libcuda.so", "libcudart", "libamdhip64", "libhsa-runtime"};
constexpr std::string_view kFrameworkModules[] = {"libtorch", "libc10", "libnccl", "librccl", "xla_", "libjax"};
constexpr std::string_view kPeerCalls[] = {"nccl", "pnccl", "MPI_", "PMPI_", "c10d::", "gloo::"};
// These leave the job, and wait for nobody who is still working.
constexpr std::string_view kLeavingCalls[] = {"ncclCommDestroy", "ncclCommAbort", "pncclCommDestroy", "pncclCommAbort"};
constexpr std::string_view kPythonLocks[] = {"PyThread_acquire_lock", "_PyMutex_Lock", "_PyParkingLot_Park",
                                             "_PySemaphore_Wait"};
constexpr std::string_view kLocks[] = {"pthread_mutex_", "pthread_spin_lock", "pthread_rwlock_", "lll_lock_wait"};

bool begins_with_any(std::string_view name, Prefixes prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

bool is_in_module(const Frame& frame, Prefixes modules) {
  return begins_with_any(std::string_view(frame.module).substr(frame.module.rfind('/') + 1), modules);
}

// glibc has several names for a function, such as __pthread_mutex_lock and __GI___pthread_mutex_lock.
std::string_view public_name(const Frame& frame) {
  std::string_view name = frame.function;
  if (name.starts_with("__GI_")) name.remove_prefix(std::string_view("__GI_").size());
  if (name.starts_with("__")) name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  return name;
}

// cudaFree, cuStreamSynchronize or hipFree, which a program may have linked into itself.
bool is_gpu_call(const Frame& frame) {
  const std::string_view name = frame.function;
  return std::ranges::any_of(std::initializer_list<std::string_view>{"cuda", "cu", "hip"}, [&](std::string_view api) {
    return name.starts_with(api) && name.size() > api.size() && name[api.size()] >= 'A' && name[api.size()] <= 'Z';
  });
}

std::string outermost_name(const Frames& native, const auto& test) {
  const auto found = std::find_if(native.rbegin(), native.rend(), test);
  return found == native.rend() ? "" : quoted_name(public_name(*found));
}

}  // namespace

NativeWait native_wait_of(const Frames& native) {
  using Kind = NativeWait::Kind;
  const auto call_among = [&](Prefixes names) {
    return outermost_name(native, [&](const Frame& frame) { return begins_with_any(public_name(frame), names); });
  };
  const auto passes_module = [&](Prefixes modules) {
    return std::ranges::any_of(native, [&](const Frame& frame) { return is_in_module(frame, modules); });
  };
  if (passes_module(kDriverModules)) return {Kind::gpu, outermost_name(native, is_gpu_call)};
  if (std::string call = call_among(kLeavingCalls); !call.empty()) return {Kind::unknown, std::move(call)};
  if (std::string call = call_among(kPeerCalls); !call.empty())
    return {Kind::peers, call.starts_with("PMPI_") || call.starts_with("pnccl") ? call.substr(1) : call};
  if (!call_among(kPythonLocks).empty()) return {Kind::python_lock};
  if (std::string call = call_among(kLocks); !call.empty())
    return {passes_module(kFrameworkModules) ? Kind::unknown : Kind::own_lock, std::move(call)};
  return {};
}

}  // namespace whichrank::host
