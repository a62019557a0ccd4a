#pragma once

#include "lib/fabric/link.h"
#include "lib/http/client.h"

namespace whichrank::kube {

// Calls one node's fabric routes: an agent's, or those of `whichrank-fabric --listen`.
class FabricClient {
 public:
  FabricClient(const http::Endpoint& node, Seconds timeout) : client_(node), timeout_(timeout) {}

  Result<Json> call(const char* path, const Json& body) const;

  // Has this node answer `ends`. Close the session when the test is over.
  Result<fabric::Session> answer(const std::vector<fabric::Invitation>& ends) const;
  void close(const fabric::Session& session) const;

 private:
  http::Client client_;
  Seconds timeout_;
};

// Tests these pairs, or each port with its likeliest partner, from one node to another. Under load it goes both ways,
// and gives the worse.
Result<std::vector<fabric::Measurement>> test_pair(const FabricClient& from, const FabricClient& to,
                                                   const std::vector<fabric::PortPair>& pairs, Seconds load_time);

}  // namespace whichrank::kube
