#!/usr/bin/env bash
# Starts the cluster, and loads the image of this build.
source tests/e2e/lib.sh
need_root
[[ -e ${CLUSTER_TOOLS:-/var/cache/whichrank-cluster}/installed ]] || skip "the test cluster needs micromamba to be installed"

cluster down 2>/dev/null
scripts/image --no-build
cluster up 2
cluster load build/whichrank.tar
for node in node-1 node-2; do
  kubectl patch node "$node" --subresource status --type merge \
    --patch '{"status": {"capacity": {"nvidia.com/gpu": "8"}, "allocatable": {"nvidia.com/gpu": "8"}}}'
  cluster exec "$node" rdma link add rxe0 type rxe netdev eth1
  set_port "$node" up
done
