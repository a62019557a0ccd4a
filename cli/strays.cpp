#include "cli/strays.h"

#include <re2/re2.h>

#include "lib/evidence/exports/syntax.h"

namespace whichrank::cli {
namespace {

std::string skipped(const std::string& path, const char* kind) { return path + " is " + kind + ", and was skipped"; }

}  // namespace

std::string stray_by_name(const std::string& path) {
  static const RE2 code(R"(\.(?:py|pyc|ipynb|sh|bash|sbatch|slurm|pbs|lsf|c|cc|cpp|cu|h|so)$|(?:^|/)Dockerfile$)");
  static const RE2 data(
      R"(\.(?:pt|pth|ckpt|safetensors|distcp|bin|idx|npy|npz|h5|onnx|gguf|arrow|parquet|whl)$|tfevents\.[^/]*$)");
  static const RE2 document(R"(\.(?:md|rst|pdf|png|jpe?g|svg|html|docx|xlsx)$)");
  if (RE2::PartialMatch(path, code)) return skipped(path, "a script or source code");
  if (RE2::PartialMatch(path, data)) return skipped(path, "a checkpoint or data");
  if (RE2::PartialMatch(path, document)) return skipped(path, "a document");
  return "";
}

std::string stray_by_content(const std::string& path, std::string_view head) {
  // Jobs often print their own script or settings first, so a log's name outweighs its first line.
  static const RE2 log_name(R"(^-$|\.(?:log|txt|out|err|stdout|stderr|[oe]\d+)(?:\.[^/]*)?$)");
  if (head.starts_with("#!") && !RE2::PartialMatch(path, log_name)) return skipped(path, "a script");
  const bool is_yaml = path.ends_with(".yaml") || path.ends_with(".yml");
  if ((is_yaml && !diagnosis::recognise_yaml(head, false).parser) || path.ends_with(".toml"))
    return skipped(path, "a file of settings");
  return "";
}

}  // namespace whichrank::cli
