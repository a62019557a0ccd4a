#pragma once

#include <map>
#include <string>

#include "tests/support/scratch.h"

namespace whichrank::test {

// A host's /sys, /proc and /dev, declared in the test that uses it. PCI addresses leave out the domain.
class FakeHost {
 public:
  static constexpr int kNoAcs = -1;

  FakeHost();

  std::string root() const { return scratch_.path(); }
  void write(const std::string& path, const std::string& content) const;
  void link(const std::string& path, const std::string& target) const;
  void remove(const std::string& path) const;

  // `parent` is "" for a root port.
  void bridge(const std::string& address, const std::string& parent, int acs_control = kNoAcs);
  void nvidia_gpu(const std::string& address, const std::string& parent = "");
  void amd_gpu(const std::string& address, const std::string& parent = "");
  void card(const std::string& address, const std::string& parent, bool ats = false);
  void write_pci(const std::string& address, const std::string& file, const std::string& content) const;
  void bind(const std::string& address, const std::string& driver) const;

  // Root port 00:01.0 and switch 01:00.0, with ports 02:00.0 and 02:01.0.
  void one_switch(int first_port_acs, int second_port_acs, int root_port_acs = 0);

  // An InfiniBand port that the pod can open. `state` is as sysfs writes it.
  void port(const std::string& device, const std::string& state = "4: ACTIVE", const std::string& card = "",
            int number = 1);

  // A RoCE port on `interface`, with link-local GIDs at 0 and 1 and, if `addressed`, IPv4 ones at 2 and 3.
  void roce_port(const std::string& device, const std::string& interface, bool addressed = true);

  void withhold(const std::string& device) const;
  void module(const std::string& name, const std::string& version, const std::string& taint = "") const;

 private:
  void pci_device(const std::string& address, const std::string& parent, int vendor, int class_code, int acs_control,
                  bool ats);

  Scratch scratch_;
  std::map<std::string, std::string> folders_;
  std::map<std::string, std::string> verbs_nodes_;
};

}  // namespace whichrank::test
