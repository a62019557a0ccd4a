#include "inspect/modules.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::inspect {
namespace {

constexpr std::size_t kMostMapsBytes = 16 << 20;
constexpr std::size_t kMostVdsoBytes = 1 << 20;
constexpr std::string_view kVdso = "[vdso]";

Elf* open_elf(Module& module) {
  if (module.path == kVdso) {
    module.image = read_memory(module.pid, module.start, std::min(module.end - module.start, kMostVdsoBytes));
    return elf_memory(module.image.data(), module.image.size());
  }
  // With O_PATH nothing is opened yet: opening a device or a pipe can block, or change it.
  const Descriptor place(::open(fmt::format("/proc/{}/root{}", module.pid, module.path).c_str(), O_PATH | O_NOFOLLOW));
  struct stat status{};
  if (!place || ::fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  const Descriptor file(::open(fmt::format("/proc/self/fd/{}", place.get()).c_str(), O_RDONLY));
  // libdw would map the file writable, which counts against RLIMIT_DATA.
  Elf* elf = elf_begin(file.get(), ELF_C_READ_MMAP, nullptr);
  elf_cntl(elf, ELF_C_FDDONE);
  return elf;
}

constexpr Dwfl_Callbacks kOwnFilesOnly{.find_elf =
                                           [](Dwfl_Module*, void** module, const char*, Dwarf_Addr, char**, Elf** elf) {
                                             *elf = open_elf(*static_cast<Module*>(*module));
                                             return -1;
                                           },
                                       .find_debuginfo = [](Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*,
                                                            const char*, GElf_Word, char**) { return -1; }};

// Read in place. libdw's lookup converts every symbol for every address, and PyTorch has hundreds of thousands.
struct SymbolTable {
  SymbolTable(const Module& module, Elf64_Word type) : elf(dwfl_module_getelf(module.handle, &bias)) {
    for (Elf_Scn* section = nullptr; elf && (section = elf_nextscn(elf, section));) {
      const Elf64_Shdr* header = elf64_getshdr(section);
      const Elf_Data* data = header && header->sh_type == type ? elf_getdata(section, nullptr) : nullptr;
      if (!data || !data->d_buf) continue;
      symbols = {static_cast<const Elf64_Sym*>(data->d_buf), data->d_size / sizeof(Elf64_Sym)};
      names = header->sh_link;
    }
  }

  std::string_view name_of(const Elf64_Sym& symbol) const {
    const char* name = elf_strptr(elf, names, symbol.st_name);
    return name ? name : "";
  }

  Dwarf_Addr bias = 0;
  Elf* elf;
  std::span<const Elf64_Sym> symbols;
  std::size_t names = 0;
};

}  // namespace

Address Module::exported(std::string_view name) const {
  const SymbolTable table(*this, SHT_DYNSYM);
  for (const Elf64_Sym& symbol : table.symbols) {
    if (symbol.st_shndx != SHN_UNDEF && table.name_of(symbol) == name) return table.bias + symbol.st_value;
  }
  return 0;
}

std::string Module::symbol_at(Address address) const {
  std::string_view best;
  for (const Elf64_Word type : {SHT_DYNSYM, SHT_SYMTAB}) {
    const SymbolTable table(*this, type);
    for (const Elf64_Sym& symbol : table.symbols) {
      if (address - table.bias - symbol.st_value >= symbol.st_size || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)
        continue;
      // Of a function's names the shortest is the public one: read, not __read.
      const std::string_view name = table.name_of(symbol);
      if (best.empty() || name.size() < best.size()) best = name;
    }
    if (!best.empty()) break;
  }
  return std::string(best);
}

Result<Modules> Modules::of(int pid) {
  const Result<std::string> maps = read_file(fmt::format("/proc/{}/maps", pid), kMostMapsBytes);
  if (!maps) return maps.error();
  Modules result;
  std::deque<Module>& modules = *result.modules_;
  for (const std::string& line : split(*maps, '\n')) {
    const std::size_t path_start = line.find_first_of("/[");
    if (path_start == std::string::npos) continue;
    const std::string path = line.substr(path_start);
    if (path[0] != '/' && path != kVdso) continue;
    // The line begins "START-END rwxp".
    char* rest = nullptr;
    const Address start = std::strtoull(line.c_str(), &rest, 16);
    if (modules.empty() || modules.back().path != path) modules.push_back({.pid = pid, .path = path, .start = start});
    modules.back().end = std::strtoull(rest + 1, &rest, 16);
    modules.back().has_code |= rest[3] == 'x';
  }
  std::erase_if(modules, [](const Module& module) { return !module.has_code; });

  result.session_.reset(dwfl_begin(&kOwnFilesOnly));
  if (!result.session_) return Error{dwfl_errmsg(-1)};
  for (Module& module : modules) {
    module.handle = dwfl_report_module(result.session(), module.path.c_str(), module.start, module.end);
    void** user_data = nullptr;
    if (!dwfl_module_info(module.handle, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr))
      return Error{dwfl_errmsg(-1)};
    *user_data = &module;
  }
  dwfl_report_end(result.session(), nullptr, nullptr);
  return result;
}

const Module* Modules::at(Address address) const {
  const auto module = std::ranges::upper_bound(all(), address, {}, &Module::end);
  return module != all().end() && module->start <= address ? &*module : nullptr;
}

}  // namespace whichrank::inspect
