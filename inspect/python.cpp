#include "inspect/python.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "inspect/modules.h"

namespace whichrank::inspect {

// Offsets on a 64-bit machine, from each version's headers. Generators of both kinds are laid out as coroutines are.
struct PythonLayout {
  unsigned minor_version;
  Address frame_state;     // PyCoroObject.cr_frame_state
  int first_suspended;     // FRAME_SUSPENDED; the states from it to -1 are suspended
  Address frame;           // PyCoroObject.cr_iframe
  Address code;            // _PyInterpreterFrame.f_code, later f_executable
  Address next_opcode;     // from the frame's instruction to the one that will run next
  bool has_stack_pointer;  // _PyInterpreterFrame.stackpointer took the place of stacktop
  Address first_line;      // PyCodeObject.co_firstlineno
  Address instructions;    // PyCodeObject.co_code_adaptive
  Address ascii_text;      // sizeof(PyASCIIObject)
  Address other_text;      // sizeof(PyCompactUnicodeObject)
};

namespace {

constexpr std::array<PythonLayout, 4> kLayouts{{{11, 75, -1, 80, 32, 2, false, 72, 184, 48, 72},
                                                {12, 67, -1, 72, 0, 2, false, 68, 192, 40, 56},
                                                {13, 67, -2, 72, 0, 0, false, 68, 200, 40, 56},
                                                {14, 67, -2, 72, 0, 0, true, 68, 208, 40, 56}}};

// The offsets that those versions share.
constexpr Address kObjectType = 8;
constexpr Address kObjectLength = 16;
constexpr Address kWrappedObject = 16;
constexpr Address kTypeName = 24;
constexpr Address kTypeBase = 256;
constexpr Address kBytesData = 32;
constexpr Address kStringState = 32;
constexpr Address kFrameInstruction = 56;
constexpr Address kFrameStackTop = 64;
constexpr Address kFrameLocals = 72;
constexpr Address kCodeFile = 112;
constexpr Address kCodeName = 120;
constexpr Address kCodeLineTable = 136;
constexpr Address kReferenceTags = 3;

constexpr Address kMostCharacters = 1024;
constexpr Address kMostLineTableBytes = 256 << 10;
constexpr std::size_t kMostTypeNameBytes = 32;
constexpr int kMostWrappers = 4;
constexpr int kMostBaseTypes = 8;

constexpr std::array<std::string_view, 5> kWrapperTypes{
    "_asyncio.FutureIter", "async_generator_asend", "async_generator_athrow", "anext_awaitable", "coroutine_wrapper"};

// The program comes first, as it does for the loader.
Address python_symbol(const Modules& modules, const std::string& program, std::string_view name) {
  Address found = 0;
  for (const Module& module : modules.all()) {
    if (module.path != program && (found != 0 || module.path.find("/libpython") == std::string::npos)) continue;
    if (const Address address = module.exported(name)) found = address;
  }
  return found;
}

// A signed number in a line table: six bits in each byte, lowest first, and the sign in the lowest bit.
int signed_varint(std::string_view bytes) {
  unsigned value = 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(bytes.size(), 5); ++i) {
    value |= (bytes[i] & 63U) << (6 * i);
    if ((bytes[i] & 64) == 0) break;
  }
  return static_cast<int>(value >> 1) * (value & 1 ? -1 : 1);
}

}  // namespace

Result<Python> Python::in(int pid) {
  const Result<Modules> modules = Modules::of(pid);
  if (!modules) return modules.error();
  std::error_code error;
  const std::string program = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), error);
  const auto symbol = [&](std::string_view name) { return python_symbol(*modules, program, name); };

  Python python(pid);
  const Address version_address = symbol("Py_Version");
  if (version_address == 0) return Error{fmt::format("process {} is not CPython 3.11 or later", pid)};
  const auto version = python.memory_.at<std::uint32_t>(version_address);
  if (version == 0) return Error{fmt::format("cannot read the memory of process {}", pid)};
  const unsigned minor = version >> 16 & 0xff;
  const auto layout = std::ranges::find(kLayouts, minor, &PythonLayout::minor_version);
  if (layout == kLayouts.end())
    return Error{fmt::format("cannot read the tasks of Python {}.{}", version >> 24, minor)};
  python.layout_ = &*layout;
  python.runtime_ = symbol("_PyRuntime");
  python.coroutine_type_ = symbol("PyCoro_Type");
  python.generator_type_ = symbol("PyGen_Type");
  python.async_generator_type_ = symbol("PyAsyncGen_Type");
  // Without the GIL, every object has a longer header, so the name is elsewhere.
  if (python.name_of_type(python.coroutine_type_) != "coroutine")
    return Error{"cannot read the tasks of a free-threaded Python"};
  return python;
}

Address Python::type_of(Address object) { return memory_.at(object + kObjectType); }

std::string Python::name_of_type(Address type) {
  const std::string name = memory_.bytes(memory_.at(type + kTypeName), kMostTypeNameBytes);
  return name.substr(0, name.find('\0'));
}

bool Python::is_awaiting(Address object) {
  const Address type = type_of(object);
  return (type == coroutine_type_ || type == async_generator_type_) && is_suspended(object) && awaited_by(object) != 0;
}

bool Python::is_suspended(Address object) {
  const Address type = type_of(object);
  if (type != coroutine_type_ && type != async_generator_type_ && type != generator_type_) return false;
  const auto state = memory_.at<std::int8_t>(object + layout_->frame_state);
  return state >= layout_->first_suspended && state < 0;
}

Address Python::awaited_by(Address suspended) {
  const Address frame = suspended + layout_->frame;
  // The next instruction is RESUME. Its argument is 1 after `yield`, 2 after `yield from` and 3 after `await`.
  const Address resume = memory_.at(frame + kFrameInstruction) + layout_->next_opcode;
  if ((memory_.at<std::uint8_t>(resume + 1) & 3) < 2) return 0;
  const Address stack_end =
      layout_->has_stack_pointer
          ? memory_.at(frame + kFrameStackTop)
          : frame + kFrameLocals + sizeof(Address) * memory_.at<std::uint32_t>(frame + kFrameStackTop);
  Address awaited = memory_.at(stack_end - sizeof(Address)) & ~kReferenceTags;
  for (int i = 0; i < kMostWrappers && std::ranges::count(kWrapperTypes, name_of_type(type_of(awaited))) > 0; ++i)
    awaited = memory_.at(awaited + kWrappedObject);
  return awaited;
}

bool Python::is_task_or_gather(Address object) {
  Address type = type_of(object);
  for (int i = 0; i < kMostBaseTypes && type != 0; ++i, type = memory_.at(type + kTypeBase)) {
    if (const std::string name = name_of_type(type); name == "_asyncio.Task" || name == "_GatheringFuture") return true;
  }
  return false;
}

Frame Python::frame_of(Address suspended) {
  const Address frame = suspended + layout_->frame;
  const Address code = memory_.at(frame + layout_->code) & ~kReferenceTags;
  return {.function = text_of(memory_.at(code + kCodeName)),
          .file = text_of(memory_.at(code + kCodeFile)),
          .line = line_at(code, memory_.at(frame + kFrameInstruction))};
}

std::string Python::text_of(Address string) {
  // From the lowest bit: interned (2 bits), bytes in a character (3), compact (1), ASCII (1).
  const auto state = memory_.at<std::uint8_t>(string + kStringState);
  const unsigned width = state >> 2 & 7;
  if ((state & 32) == 0 || width == 0 || width > sizeof(char32_t)) return "";
  const std::string characters = memory_.bytes(string + (state & 64 ? layout_->ascii_text : layout_->other_text),
                                               width * std::min(memory_.at(string + kObjectLength), kMostCharacters));
  std::string text;
  for (std::size_t i = 0; i < characters.size(); i += width) {
    char32_t character = 0;
    std::memcpy(&character, &characters[i], width);
    utf8::unchecked::append(character, std::back_inserter(text));
  }
  return text;
}

// The format is in CPython's InternalDocs/code_objects.md. Only the first byte of an entry has its top bit set.
int Python::line_at(Address code, Address instruction) {
  constexpr int kSameLineForm = 10, kLastOneLineForm = 12, kNoLocationForm = 15;
  const Address object = memory_.at(code + kCodeLineTable);
  const std::string table =
      memory_.bytes(object + kBytesData, std::min(memory_.at(object + kObjectLength), kMostLineTableBytes));
  std::int64_t line = memory_.at<std::int32_t>(code + layout_->first_line);
  Address end = code + layout_->instructions;
  for (std::size_t i = 0; i < table.size(); ++i) {
    if ((table[i] & 128) == 0) continue;
    const int form = table[i] >> 3 & 15;
    if (form > kSameLineForm && form <= kLastOneLineForm) line += form - kSameLineForm;
    if (form > kLastOneLineForm && form < kNoLocationForm) line += signed_varint(std::string_view(table).substr(i + 1));
    end += 2 * ((table[i] & 7) + 1);
    if (instruction < end) return form == kNoLocationForm ? 0 : static_cast<int>(line);
  }
  return 0;
}

}  // namespace whichrank::inspect
