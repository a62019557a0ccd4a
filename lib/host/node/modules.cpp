#include <algorithm>
#include <cctype>

#include "lib/base/text.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/node/node_facts.h"

namespace whichrank::host {
namespace {

bool starts_with_digit(const std::string& text) { return std::isdigit(static_cast<unsigned char>(text[0])) != 0; }

// The open and the proprietary module put the version in different places.
std::string nvidia_version(const HostFs& tree) {
  for (const std::string& word : split(value_of(tree.text("/proc/driver/nvidia/version"), "NVRM version:"), ' ')) {
    if (word.find('.') != std::string::npos && word.find_first_not_of("0123456789.") == std::string::npos) return word;
  }
  return "";
}

bool is_proprietary(const HostFs& tree, const KernelModule& nvidia) {
  const std::string line = value_of(tree.text("/proc/driver/nvidia/version"), "NVRM version:");
  if (line.find("Kernel Module") != std::string::npos) return line.find("Open Kernel Module") == std::string::npos;
  return nvidia.taint.find('P') != std::string::npos;
}

std::string installed_amdgpu(const HostFs& tree, const std::string& release) {
  const std::string path = "/lib/modules/" + release + "/modules.dep";
  for (const std::string& line : split(tree.text(path, 16 << 20), '\n')) {
    std::string file = line.substr(0, line.find(':'));
    if (!last_part(file).starts_with("amdgpu.ko")) continue;
    tree.record(path, file + ":\n");
    return file;
  }
  return "";
}

void read_dkms(const HostFs& tree, NodeFacts& facts) {
  if (facts.kernel_release.empty()) return;
  for (const std::string& name : tree.list("/var/lib/dkms")) {
    if (name != "amdgpu" && !name.starts_with("nvidia")) continue;
    const std::string folder = "/var/lib/dkms/" + name + "/";
    DkmsModule module{.name = name};
    for (const std::string& entry : tree.list(folder)) {
      if (starts_with_digit(entry) && tree.exists(folder + entry)) module.version = entry;
      // kernel-RELEASE-ARCH, where the architecture has no dash.
      if (entry.substr(0, entry.rfind('-')) == "kernel-" + facts.kernel_release) {
        module.built = !tree.link_name(folder + entry).empty() || tree.exists(folder + entry);
      }
    }
    if (!module.version.empty()) facts.dkms.push_back(std::move(module));
  }
}

}  // namespace

void read_modules(const HostFs& tree, NodeFacts& facts) {
  facts.modules_read = tree.exists("/sys/module");
  for (const char* name : {"nvidia", "nvidia_uvm", "nvidia_peermem", "nv_peer_mem", "nouveau", "amdgpu", "efa"}) {
    const std::string folder = std::string("/sys/module/") + name;
    KernelModule module{.name = name, .version = tree.text(folder + "/version")};
    if (module.name == "nvidia" && module.version.empty()) module.version = nvidia_version(tree);
    if (module.version.empty() && !tree.exists(folder)) continue;
    module.taint = tree.text(folder + "/taint");
    module.state = tree.text(folder + "/initstate");
    if (module.name == "nvidia") module.proprietary = is_proprietary(tree, module);
    if (module.name == "amdgpu") module.installed = installed_amdgpu(tree, facts.kernel_release);
    facts.modules.push_back(std::move(module));
  }
  read_dkms(tree, facts);
}

}  // namespace whichrank::host
