#pragma once

#include <cstddef>
#include <cstdint>

// NCCL's profiler interface, versions 1 to 5, as far as the plugin reads it. NCCL 2.29 and later fall back to 5.
// See src/include/plugin/profiler/ in NVIDIA/nccl.
namespace whichrank::profiler {

inline constexpr int kVersions = 5;
inline constexpr int kNewestKnownVersion = 16;  // of another profiler, with room for releases to come

// An NCCL that asks for this version loads the network plugin's profiler beside the default one.
inline constexpr int kSeveralProfilersVersion = 8;

// Of a call in a group within a group. NCCL puts each call in one more group of its own.
inline constexpr int kNestedGroupDepth = 3;

enum EventType : int {
  kGroup = 1 << 0,
  kCollective = 1 << 1,
  kTransfer = 1 << 2,
  kKernel = 1 << 6,
  kGroupApi = 1 << 8,
  kCollectiveApi = 1 << 9,
  kTransferApi = 1 << 10,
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
      int root;
      Name datatype;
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
      int root;
      const char* datatype;
    } collective;
    struct {
      const char* call;
      void* buffer;
      const char* datatype;
      std::size_t count;
      int peer;
    } transfer;
    struct {
      bool captured;
      int depth;
    } group_api;
    struct {
      const char* call;
      std::size_t count;
      const char* datatype;
      int root;
      void* stream;
      bool captured;
    } collective_api;
    struct {
      const char* call;
      std::size_t count;
      const char* datatype;
      void* stream;
      bool captured;
    } transfer_api;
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
