#include "tests/lib/host/fake_host/fake_host.h"

#include <fmt/core.h>

#include <filesystem>

namespace whichrank::test {

namespace fs = std::filesystem;

FakeHost::FakeHost() {
  for (const char* folder : {"sys/bus/pci/devices", "sys/module"}) fs::create_directories(scratch_.path(folder));
  write("/proc/sys/kernel/hostname", "worker");
  write("/proc/sys/kernel/osrelease", "6.8.0-1-generic");
  write("/proc/sys/kernel/random/boot_id", "boot-a");
  write("/proc/uptime", "7200.00 100.00");
}

void FakeHost::write(const std::string& path, const std::string& content) const {
  scratch_.write(path.substr(1), content + "\n");
}

void FakeHost::link(const std::string& path, const std::string& target) const {
  const fs::path link = root() + path;
  fs::create_directories(link.parent_path());
  fs::remove(link);
  fs::create_symlink(fs::path(target).lexically_relative(fs::path(path).parent_path()), link);
}

void FakeHost::remove(const std::string& path) const { fs::remove_all(root() + path); }

void FakeHost::pci_device(const std::string& address, const std::string& parent, int vendor, int class_code,
                          int acs_control, bool ats) {
  const std::string folder = (parent.empty() ? "/sys/devices/pci0000:00" : folders_.at(parent)) + "/0000:" + address;
  folders_[address] = folder;
  std::string config(4096, '\0');
  const auto put = [&](int offset, unsigned word) {
    for (int i = 0; i < 4; ++i) config[offset + i] = static_cast<char>(word >> 8 * i);
  };
  // A chain of error reporting, ATS and ACS.
  put(0, vendor);
  put(0x100, 0x14810001);
  put(0x148, acs_control == kNoAcs ? 0x0001000F : 0x2A01000F);
  put(0x14C, ats ? 0x80000000 : 0);
  put(0x2A0, 0x0001000D);
  put(0x2A4, acs_control << 16 | 0x7F);
  scratch_.write(folder.substr(1) + "/config", config);
  link("/sys/bus/pci/devices/0000:" + address, folder);
  write_pci(address, "vendor", fmt::format("{:#06x}", vendor));
  write_pci(address, "device", "0x2330");
  write_pci(address, "class", fmt::format("{:#08x}", class_code));
  for (const std::string kind : {"current", "max"}) {
    write_pci(address, kind + "_link_speed", "32.0 GT/s PCIe");
    write_pci(address, kind + "_link_width", "16");
  }
}

void FakeHost::write_pci(const std::string& address, const std::string& file, const std::string& content) const {
  write(folders_.at(address) + "/" + file, content);
}

void FakeHost::bind(const std::string& address, const std::string& driver) const {
  link(folders_.at(address) + "/driver", "/sys/bus/pci/drivers/" + driver);
}

void FakeHost::bridge(const std::string& address, const std::string& parent, int acs_control) {
  pci_device(address, parent, 0x1000, 0x060400, acs_control, false);
}

void FakeHost::nvidia_gpu(const std::string& address, const std::string& parent) {
  pci_device(address, parent, 0x10DE, 0x030200, kNoAcs, false);
}
void FakeHost::amd_gpu(const std::string& address, const std::string& parent) {
  pci_device(address, parent, 0x1002, 0x120000, kNoAcs, false);
}
void FakeHost::card(const std::string& address, const std::string& parent, bool ats) {
  pci_device(address, parent, 0x15B3, 0x020700, kNoAcs, ats);
}

void FakeHost::one_switch(int first_port_acs, int second_port_acs, int root_port_acs) {
  bridge("00:01.0", "", root_port_acs);
  bridge("01:00.0", "00:01.0");
  bridge("02:00.0", "01:00.0", first_port_acs);
  bridge("02:01.0", "01:00.0", second_port_acs);
}

void FakeHost::port(const std::string& device, const std::string& state, const std::string& card, int number) {
  const std::string folder = fmt::format("/sys/class/infiniband/{}/ports/{}/", device, number);
  write(folder + "state", state);
  write(folder + "phys_state", state == "1: DOWN" ? "2: Polling" : "5: LinkUp");
  write(folder + "link_layer", "InfiniBand");
  if (!card.empty()) link("/sys/class/infiniband/" + device + "/device", folders_.at(card));
  const std::string& node =
      verbs_nodes_.try_emplace(device, fmt::format("uverbs{}", verbs_nodes_.size())).first->second;
  write("/sys/class/infiniband_verbs/" + node + "/ibdev", device);
  write("/dev/infiniband/" + node, "");
}

void FakeHost::roce_port(const std::string& device, const std::string& interface, bool addressed) {
  port(device);
  const std::string folder = "/sys/class/infiniband/" + device + "/ports/1/";
  write(folder + "link_layer", "Ethernet");
  write("/sys/class/net/" + interface + "/mtu", "9000");
  for (int index = 0; index < 8; ++index) {
    const std::string entry = std::to_string(index);
    const bool used = index < (addressed ? 4 : 2);
    write(folder + "gids/" + entry, !used       ? "0000:0000:0000:0000:0000:0000:0000:0000"
                                    : index < 2 ? "fe80:0000:0000:0000:0a00:27ff:fe00:0001"
                                                : "0000:0000:0000:0000:0000:ffff:c000:0201");
    if (!used) continue;
    write(folder + "gid_attrs/types/" + entry, index % 2 == 0 ? "IB/RoCE v1" : "RoCE v2");
    write(folder + "gid_attrs/ndevs/" + entry, interface);
  }
}

void FakeHost::withhold(const std::string& device) const { remove("/dev/infiniband/" + verbs_nodes_.at(device)); }

void FakeHost::module(const std::string& name, const std::string& version, const std::string& taint) const {
  write("/sys/module/" + name + "/initstate", "live");
  write("/sys/module/" + name + "/taint", taint);
  if (!version.empty()) write("/sys/module/" + name + "/version", version);
}

}  // namespace whichrank::test
