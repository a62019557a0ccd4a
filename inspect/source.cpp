#include "inspect/source.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include <filesystem>
#include <optional>

#include "lib/base/text.h"

namespace whichrank::inspect {
namespace {

constexpr std::size_t kLargestModuleWithLines = 256 << 20;
constexpr std::size_t kMostNameBytes = 512;
constexpr int kDeepestScope = 128;

std::string without_parameters(std::string name) {
  int depth = 0;
  for (std::size_t i = name.rfind(')'); i < name.size(); --i) {
    depth += (name[i] == ')') - (name[i] == '(');
    if (depth == 0) return name.substr(0, i);
  }
  return name;
}

// The name of a template begins with its return type.
std::string without_return_type(const std::string& name) {
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t i = 0; i < name.size() && (depth > 0 || name.compare(i, 8, "operator") != 0); ++i) {
    depth += (name[i] == '<' || name[i] == '(') - (name[i] == '>' || name[i] == ')');
    if (depth == 0 && name[i] == ' ') start = i + 1;
  }
  return name.ends_with('>') ? name.substr(start) : name;
}

std::string function_name(std::string symbol) {
  symbol = symbol.substr(0, symbol.find_first_of(".@"));  // f.cold, f.isra.0 and f@VERSION are all f
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr) : nullptr, std::free);
  return shorten(demangled ? without_return_type(without_parameters(demangled.get())) : symbol, kMostNameBytes);
}

std::string text_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
  return text ? text : "";
}

Dwarf_Word number_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number);
  return number;
}

Dwarf* debug_information(const Module& module, Dwarf_Addr& bias) {
  std::size_t size = 0;
  if (!elf_rawfile(dwfl_module_getelf(module.handle, &bias), &size) || size >= kLargestModuleWithLines) return nullptr;
  Dwarf* dwarf = dwfl_module_getdwarf(module.handle, &bias);
  // libdw would open the second file that dwz names, by a path that the module chose.
  const char* second_file = nullptr;
  const void* build_id = nullptr;
  return dwarf && dwelf_dwarf_gnu_debugaltlink(dwarf, &second_file, &build_id) == 0 ? dwarf : nullptr;
}

std::optional<Dwarf_Die> unit_at(Dwarf* dwarf, Address pc) {
  Dwarf_Die unit;
  if (dwarf_addrdie(dwarf, pc, &unit)) return unit;
  // Clang writes no index of addresses.
  for (Dwarf_CU* next = nullptr; dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
    if (dwarf_haspc(&unit, pc) > 0) return unit;
  }
  return std::nullopt;
}

// Adds the functions that hold `pc`, innermost first. dwarf_getscopes() misses those inside a namespace or a lambda.
bool find_functions(Dwarf_Die& scope, Address pc, std::vector<Dwarf_Die>& functions, int depth = 0) {
  Dwarf_Die first;
  if (depth == kDeepestScope || dwarf_child(&scope, &first) != 0) return false;
  Dwarf_Die child = first;
  do {
    if (dwarf_haspc(&child, pc) <= 0) continue;
    find_functions(child, pc, functions, depth + 1);
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) functions.push_back(child);
    return true;
  } while (dwarf_siblingof(&child, &child) == 0);
  child = first;
  do {
    if (find_functions(child, pc, functions, depth + 1)) return true;
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

std::string source_path(Dwarf_Die& unit, const char* file) {
  return file ? (std::filesystem::path(text_attribute(unit, DW_AT_comp_dir)) / file).lexically_normal().string() : "";
}

}  // namespace

std::vector<Frame> frames_at(const Module& module, Address address) {
  std::vector<Frame> frames{{.module = module.path}};
  Dwarf_Addr bias = 0;
  Dwarf* dwarf = debug_information(module, bias);
  if (std::optional<Dwarf_Die> unit = dwarf ? unit_at(dwarf, address - bias) : std::nullopt) {
    if (Dwarf_Line* line = dwarf_getsrc_die(&*unit, address - bias)) {
      frames[0].file = source_path(*unit, dwarf_linesrc(line, nullptr, nullptr));
      dwarf_lineno(line, &frames[0].line);
    }
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&*unit, &files, nullptr);
    std::vector<Dwarf_Die> functions;
    find_functions(*unit, address - bias, functions);
    for (Dwarf_Die& function : functions) {
      const std::string symbol = text_attribute(function, DW_AT_linkage_name);
      frames.back().function =
          symbol.empty() ? shorten(text_attribute(function, DW_AT_name), kMostNameBytes) : function_name(symbol);
      if (dwarf_tag(&function) == DW_TAG_subprogram) break;
      const char* caller = dwarf_filesrc(files, number_attribute(function, DW_AT_call_file), nullptr, nullptr);
      frames.push_back({.module = module.path,
                        .file = source_path(*unit, caller),
                        .line = static_cast<int>(number_attribute(function, DW_AT_call_line))});
    }
  }
  // The symbol has the namespace even of a function that is local to its file.
  if (const std::string symbol = module.symbol_at(address); !symbol.empty())
    frames.back().function = function_name(symbol);
  return frames;
}

}  // namespace whichrank::inspect
