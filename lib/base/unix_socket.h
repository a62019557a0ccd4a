#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/file.h"

// Sockets of type SOCK_SEQPACKET that carry open files. No call here waits.
namespace whichrank {

inline constexpr std::size_t kMostFilesInMessage = 64;

// Both return a closed descriptor if they fail.
Descriptor listen_at(const std::string& path);
Descriptor connect_to(const std::string& path);

bool send_files(const Descriptor& socket, std::span<const Descriptor> files);

// The files of the next message; nothing if none has come. It closes `socket` once the other end has gone.
std::optional<std::vector<Descriptor>> receive_files(Descriptor& socket);

}  // namespace whichrank
