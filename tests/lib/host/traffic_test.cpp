#include "lib/host/node/traffic.h"

#include <gtest/gtest.h>

#include "tests/support/scratch.h"

namespace whichrank::host {
namespace {

TEST(Traffic, SumsWhatInterfacesAndActivePortsSent) {
  const test::Scratch root;
  root.write("proc/net/dev",
             "Inter-|   Receive     |  Transmit\n"
             " face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets\n"
             "    lo:       7 1 0 0 0 0 0 0     1000 1 0 0 0 0 0 0\n"
             "  eth0:12345678 1 0 0 0 0 0 0      200 1 0 0 0 0 0 0\n");
  EXPECT_FALSE(Traffic(root.path()).has_rdma());
  for (const auto& [device, state] : {std::pair{"mlx5_0", "1: DOWN\n"}, {"mlx5_1", "4: ACTIVE\n"}}) {
    const std::string port = std::string("sys/class/infiniband/") + device + "/ports/1/";
    root.write(port + "state", state);
    root.write(port + "counters/port_xmit_data", "10\n");
  }
  EXPECT_TRUE(Traffic(root.path()).has_rdma());
  EXPECT_EQ(Traffic(root.path()).bytes(), 1240U);
  EXPECT_EQ(Traffic(root.path("absent")).bytes(), 0U);
}

}  // namespace
}  // namespace whichrank::host
