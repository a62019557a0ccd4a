#pragma once

#include <elfutils/libdwfl.h>

#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "inspect/memory.h"
#include "lib/base/result.h"

namespace whichrank::inspect {

// A program or library in the process. Its file is opened when it is first needed.
struct Module {
  int pid = 0;
  std::string path;  // as the process sees it, or "[vdso]"
  Address start = 0;
  Address end = 0;
  bool has_code = false;
  Dwfl_Module* handle = nullptr;
  std::string image;  // only for the vDSO, which has no file

  // The address of a symbol that it exports, or 0.
  Address exported(std::string_view name) const;
  // The symbol, still mangled, of the function that holds `address`, or "".
  std::string symbol_at(Address address) const;
};

class Modules {
 public:
  static Result<Modules> of(int pid);

  Dwfl* session() const { return session_.get(); }
  const std::deque<Module>& all() const { return *modules_; }
  const Module* at(Address address) const;

 private:
  std::unique_ptr<std::deque<Module>> modules_ = std::make_unique<std::deque<Module>>();  // libdw points into it
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
};

}  // namespace whichrank::inspect
