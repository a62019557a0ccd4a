#pragma once

#include <cstring>
#include <initializer_list>

#include "lib/model/counter_file.h"

// NCCL's names for calls and datatypes. Version 1 of the interface gives numbers.
namespace whichrank::profiler {

inline counter_file::Call call_of(std::uint8_t number) {
  return number <= counter_file::kReceive ? static_cast<counter_file::Call>(number) : counter_file::kOther;
}

inline counter_file::Call call_of(const char* name) {
  using enum counter_file::Call;
  constexpr const char* kNames[] = {"Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce",
                                    "",          "Send",   "Recv",      "AlltoAll"};
  for (const auto call : {kAllReduce, kAllGather, kReduceScatter, kSend, kReceive, kBroadcast, kReduce, kAllToAll}) {
    if (name != nullptr && name[0] == kNames[call][0] && std::strcmp(name, kNames[call]) == 0) return call;
  }
  return kOther;
}

// Of one element; 0 if that is not known.
inline std::uint64_t bytes_of(std::uint8_t /*datatype*/) { return 0; }

// The first number in a name is its bits: "ncclFloat8e4m3". NCCL calls ncclUint8 "Unknown".
inline std::uint64_t bytes_of(const char* datatype) {
  if (datatype == nullptr) return 0;
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  while (*datatype != '\0' && !is_digit(*datatype)) ++datatype;
  std::uint64_t bits = 0;
  for (; is_digit(*datatype); ++datatype) bits = bits * 10 + (*datatype - '0');
  return bits < 8 ? 1 : bits / 8;
}

// Ranks may send different amounts in one all-to-all, so it has no size.
inline constexpr counter_file::Collective kAnyAllToAll{counter_file::kAllToAll, 0, 0};

counter_file::Collective collective_of(const auto& event) {
  const counter_file::Call call = call_of(event.call);
  if (call == counter_file::kAllToAll) return kAnyAllToAll;
  const std::uint64_t bytes = bytes_of(event.datatype);
  return {call, bytes > 0, event.count * (bytes > 0 ? bytes : 1)};
}

}  // namespace whichrank::profiler
