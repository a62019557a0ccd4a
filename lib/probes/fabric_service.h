#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "lib/base/token_bucket.h"
#include "lib/probes/link_ends.h"

namespace whichrank::probes {

// A node's side of the routes in lib/fabric/link.h. Safe in several threads at once.
class FabricService {
 public:
  static constexpr int kTestsAtOnce = 4;  // for tenants, who would otherwise take all of the server's threads

  struct Reply {
    int status = 200;
    Json body;  // a string, if it is an error
  };

  // `root` is where the host's root is mounted.
  FabricService(std::string root, std::function<NodeFacts()> facts)
      : root_(std::move(root)), facts_(std::move(facts)) {}

  // `tenant` is a pod's UID, or empty for the operator.
  Reply handle(const std::string& path, const Json& body, const std::string& tenant);

  // Drops the ends whose caller did not close them.
  void sweep();

 private:
  struct Kept {
    std::shared_ptr<LinkEnds> ends;
    std::string tenant;
    SteadyTime expires;
  };

  void on_host(const std::function<void()>& work) const;
  Reply ports() const;
  Reply open(const Json& body);
  Reply answer(const fabric::Session& asked, const std::string& tenant);
  Reply run(const Json& body);
  Reply keep(std::shared_ptr<LinkEnds> ends, const std::string& tenant);
  std::shared_ptr<LinkEnds> take(const std::string& id, const std::string& tenant);
  bool admit(const std::string& tenant);

  const std::string root_;
  std::function<NodeFacts()> facts_;
  std::mutex mutex_;
  std::map<std::string, Kept> sessions_;
  TokenBucket tenants_rate_{10, 20};
  int tenants_answering_ = 0;
};

}  // namespace whichrank::probes
