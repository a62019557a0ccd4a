#pragma once

#include <cstdint>

// Access to what other threads, the reader or the GPU share.
namespace whichrank::profiler {

template <typename T>
T load(const T& place) {
  T value;
  __atomic_load(&place, &value, __ATOMIC_ACQUIRE);
  return value;
}

template <typename T, typename U>
void store(T& place, U value) {
  T converted = static_cast<T>(value);
  __atomic_store(&place, &converted, __ATOMIC_RELEASE);
}

template <typename T>
bool replace(T& place, T expected, T desired) {
  return __atomic_compare_exchange_n(&place, &expected, desired, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

// A graph's replays are counted on CUDA's callback thread, while the caller's thread may count too.
template <typename T>
void increment(T& counter) {
  __atomic_fetch_add(&counter, 1, __ATOMIC_RELEASE);
}

}  // namespace whichrank::profiler
