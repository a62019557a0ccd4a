#pragma once

#include <string>
#include <string_view>

// Files that lie beside a job's logs and are no evidence. Each function gives a note, or "" for possible evidence.
namespace whichrank::cli {

// Without opening the file: a checkpoint is a zip archive of many gigabytes.
std::string stray_by_name(const std::string& path);

// For a file that is no description of a pod.
std::string stray_by_content(const std::string& path, std::string_view head);

}  // namespace whichrank::cli
