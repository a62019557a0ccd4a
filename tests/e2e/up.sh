#!/usr/bin/env bash
# Starts the cluster, and loads the image of this build.
source tests/e2e/lib.sh
need_root
[[ -e ${CLUSTER_TOOLS:-/var/cache/whichrank-cluster}/installed ]] || skip "the test cluster needs micromamba to be installed"

cluster down 2>/dev/null
scripts/image --no-build
CLUSTER_SPARES=1 cluster up 2
cluster load build/whichrank.tar
for node in node-1 node-2; do equip "$node"; done
