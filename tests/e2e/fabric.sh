#!/usr/bin/env bash
# Faults between three nodes whose Soft-RoCE ports all stay ACTIVE.
source tests/e2e/lib.sh
source tests/e2e/nodes.sh
source tests/e2e/plugin.sh
need_cluster

add_third_node
# For repair.sh too. Its repair brings the port up, unless the node has the file /var/lib/unrepairable.
chart upgrade --reuse-values --values tests/e2e/manifests/values-repair.yaml --wait --timeout 5m
use_namespace fabric whichrank.dev/inject=enabled

# rdma_job NAME NODE: one pod of a job that spans nodes. With no device plugin, only a privileged pod has the device.
rdma_job() {
  plain_job "$1" 1 none true 'on_node("'"$2"'") | del(.spec.podFailurePolicy, pod.securityContext) | .spec.backoffLimit = 0 |
    pod.hostNetwork = true | trainer.securityContext = {privileged: true} | setting("NCCL_IB_HCA"; "rxe0") | setting("PET_NNODES"; "2") |
    setting("NCCL_IB_TIMEOUT"; "17")'
}
has_checked() { k get pods -l "job-name=$1" -o json | jq -e '.items[0].status.initContainerStatuses[0].state.terminated'; }
# preflight_of JOB: its exit code, and its line for rdma-fabric.
preflight_of() {
  eventually 60 "$1 has been checked" has_checked "$1" >&2
  echo "$(has_checked "$1" | jq .exitCode) $(k logs "$(pods_of "$1")" -c whichrank-preflight | grep -A1 ' rdma-fabric ')"
}

plugin_says "a healthy fabric has no fault" 0 '3 nodes in [0-9]+ rounds: no fault.*node-3 +rxe0:1 +2 +0 ' fabric --seconds 0.5
rdma_job healthy node-3
expect_match "and blocks nothing" "$(preflight_of healthy)" '^0 pass +rdma-fabric +Verified a write to node-[12]'

filter node-3
rdma_job cut-off node-3
rdma_job bystander node-1
expect_match "the pod of a node that drops RoCE is blocked" "$(preflight_of cut-off)" '^91 fail +rdma-fabric .*rxe0:1.*Those two reach each other'
expect_match "but not a pod of another" "$(preflight_of bystander)" '^0 (pass|warn) '
plugin_says "fabric names its port" 1 '1 fault.*Port rxe0:1 of node-3: no RDMA write arrives' fabric --seconds 0
unfilter node-3

filter node-3 -s 10.201.0.101
rdma_job one-end node-3
rdma_job other-end node-1
for job in one-end other-end; do expect_match "one dead link does not block $job" "$(preflight_of "$job")" '^0 (pass|warn) '; done
plugin_says "fabric names that link" 1 '1 fault.*The link between node-1 and node-3, on rxe0:1: no RDMA write' fabric --seconds 0
unfilter node-3

# As a switch port with too small an MTU does.
filter node-2 -m length --length 900:9000
plugin_says "it names a path that drops full packets" 1 '1 fault.*Port rxe0:1 of node-2: small writes arrive' fabric --seconds 0
unfilter node-2

cluster exec node-2 ip link set eth1 mtu 700
plugin_says "and a port with a wrong MTU" 1 '1 fault.*Port rxe0:1 of node-2: its MTU is smaller .512, where others have 1024' fabric --seconds 0
cluster exec node-2 ip link set eth1 mtu 1500

# On the way in, because a queue that holds Soft-RoCE's own packets can crash the node's kernel.
cluster exec node-1 sh -ec 'ip link add slow up type ifb; tc qdisc add dev slow root tbf rate 8mbit burst 16kb limit 4mb
  tc qdisc add dev eth1 ingress; tc filter add dev eth1 ingress matchall action mirred egress redirect dev slow'
plugin_says "it names a throttled rail, on a heat map too" 1 'Port rxe0:1 of node-1: it is slow.*Links on rxe0:1' fabric --force -o html
cluster exec node-1 sh -ec 'tc qdisc delete dev eth1 ingress; ip link delete slow'

# The operator still names these agents, as it does for a while after they have gone.
for node in node-1 node-2; do cluster exec "$node" iptables -t raw -A PREROUTING -s 10.200.0.103 -p tcp --dport 8443 -d "$(kubectl -n whichrank get pods \
  -l app.kubernetes.io/component=agent --field-selector "spec.nodeName=$node" -o 'jsonpath={.items[0].status.podIP}')" -j DROP; done
filter node-3
rdma_job unanswered node-3
expect_match "agents that do not answer block nothing" "$(preflight_of unanswered)" '^0 unknown +rdma-fabric '
for node in node-{1,2,3}; do unfilter "$node"; done

plugin_says "check runs the preflight on a node" 0 'node-3:.*pass +rdma-transfer.*Go: ' check node-3
k delete jobs --all --wait=false >/dev/null
