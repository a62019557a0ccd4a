#!/usr/bin/env bash
# A sidecar, run beside the API server, outlasts that server's absence, a revoked token and its own restart.
source tests/e2e/lib.sh
need_cluster

use_namespace outages
k apply -f manifests/standalone/rbac.yaml >/dev/null
k run trainer --image localhost/busybox:test \
  --overrides '{"spec": {"serviceAccountName": "whichrank-standalone", "nodeSelector": {"runs": "nowhere"}}}' >/dev/null
account=$CLUSTER_STATE/outages
mkdir "$account"
cp "$CLUSTER_STATE/pki/ca.crt" "$account"
k create token whichrank-standalone --audience expired >"$account/token"
uid=$(k get pod trainer -o 'jsonpath={.metadata.uid}')

start_sidecar() {
  rm -f "$account/said"
  tests/rigs/cluster exec control env KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=6443 \
    WHICHRANK_SERVICE_ACCOUNT="$account" WHICHRANK_POD_NAMESPACE=outages WHICHRANK_POD_NAME=trainer WHICHRANK_POD_UID="$uid" \
    timeout 300 "$BIN/whichrank-sidecar" --log "$account/job.log" --metrics-address off --ras-address off &>"$account/said" &
  sidecar=$!
}
stop_sidecar() { kill "$sidecar" && wait "$sidecar"; }

start_sidecar
cluster api-server stop
cp tests/recordings/jobs/stall/input/trainer-0.log "$account/job.log"
eventually 30 "the sidecar finds the API server away" grep -q 'cannot annotate' "$account/said"
cluster api-server start
eventually 30 "and then its token refused" grep -q 'said 401' "$account/said"
k create token whichrank-standalone --bound-object-kind Pod --bound-object-name trainer >"$account/token"
eventually 30 "with a new token it annotates the pod" has_annotation trainer diagnosis '^CollectiveTimeout'
eventually 30 "and posts the Event" has_events trainer
stop_sidecar

start_sidecar
eventually 30 "a restarted sidecar reaches the same diagnosis" grep -q '^CollectiveTimeout' "$account/said"
stop_sidecar
expect_equal "and posts no second Event" "$(count_events trainer)" 1
