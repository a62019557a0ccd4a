#pragma once

#include <string>
#include <utility>
#include <variant>

namespace whichrank {

// One line for a person, naming the cause.
struct Error {
  std::string message;
};

// A value, or why there is none. Result<> is for work that has no value.
template <typename T = std::monostate>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }
  const Error& error() const { return std::get<1>(state_); }
  T value_or(T fallback) const {
    if (*this) return **this;
    return fallback;
  }

 private:
  std::variant<T, Error> state_;
};

}  // namespace whichrank
