#pragma once

#include <cstddef>
#include <cstdint>

// NCCL's profiler interface, versions 1 to 5, as far as the plugin reads it. NCCL 2.29 and later fall back to 5.
// See src/include/plugin/profiler/ in NVIDIA/nccl.
namespace whichrank::profiler {

inline constexpr int kVersions = 5;
inline constexpr int kNewestKnownVersion = 8;  // of another profiler, with room for releases to come

enum EventType : int {
  kGroup = 1 << 0,
  kCollective = 1 << 1,
  kTransfer = 1 << 2,
  kKernel = 1 << 6,
  kCollectiveApi = 1 << 9,
};

// Version 1 gives numbers where later ones give names.
template <typename Name>
struct EventV1To3 {
  std::uint8_t type;
  void* parent;
  int rank;
  const char* communicator_name;
  std::uint64_t communicator;
  union {
    struct {
      std::uint64_t sequence;
      Name call;
      const void* from;
      void* to;
      std::size_t count;
    } collective;
    struct {
      Name call;
      void* buffer;
      Name datatype;
      std::size_t count;
      int peer;
    } transfer;
  };
};

template <typename Type>
struct EventV4To5 {
  Type type;
  void* parent;
  int rank;
  union {
    struct {
      std::uint64_t sequence;
      const char* call;
      const void* from;
      void* to;
      std::size_t count;
    } collective;
    struct {
      const char* call;
      void* buffer;
      const char* datatype;
      std::size_t count;
      int peer;
    } transfer;
    struct {
      const char* call;
      std::size_t count;
      const char* datatype;
      int root;
      void* stream;
      bool captured;
    } collective_api;
  };
};

template <typename Init, typename Event>
struct Table {
  const char* name;
  Init* init;
  int (*start)(void* context, void** handle, Event* event);
  int (*stop)(void* handle);
  int (*record)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
};

}  // namespace whichrank::profiler
