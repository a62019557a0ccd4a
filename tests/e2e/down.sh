#!/usr/bin/env bash
source tests/e2e/lib.sh
need_root
cluster down
[[ ! -e $CLUSTER_STATE/ready ]] || fail "the cluster is still up"
