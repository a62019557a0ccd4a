#!/usr/bin/env bash
# What is done to nodes and links unasked, and switching it off.
source tests/e2e/lib.sh
source tests/e2e/nodes.sh
source tests/e2e/plugin.sh
need_cluster
add_third_node
use_tenant upkeep

upgrade() { chart upgrade --values tests/e2e/values.yaml "$@" --wait --timeout 5m; }

kubectl create -f tests/e2e/manifests/remediation.yaml >/dev/null
upgrade --values tests/e2e/manifests/values-upkeep.yaml
k create -f - >/dev/null <<<'{"apiVersion": "remediation.example.com/v1", "kind": "RebootRemediationTemplate",
  "metadata": {"name": "reboot"}, "spec": {"template": {"spec": {"strategy": "hard"}}}}'

checked_nodes() { kubectl get nodes -o json | jq '[.items[].metadata.annotations["whichrank.dev/checked"] // empty] | length'; }
started_checks() { kubectl -n whichrank get events --field-selector reason=Started -o json | jq '[.items[] | select(.involvedObject.name | startswith("check-"))] | length'; }
eventually 60 "every idle node is checked" eval "((\$(checked_nodes) == 3))"
expect_match "by a pod that ran there" "$(started_checks)" '^[3-9]$'
out_of_service=$(kubectl get nodes -l whichrank.dev/state -o name)
expect_equal "and stays in service" "$out_of_service" ""

filter node-3 -s 10.201.0.101
kubectl -n whichrank create job scheduled --from cronjob/whichrank >/dev/null
completion='NCCL WARN NET/IB : Got completion from peer 10.0.0.2<40000> with error 12, opcode 0, len 0, vendor err 129 (Recv)'
for node in node-1 node-3; do kubectl label node "$node" pair=cut >/dev/null; done
plain_job cut 2 none "echo 'n1:7:9 [0] transport/net_ib.cc:1700 $completion'; hang" 'pod.nodeSelector.pair = "cut" |
  pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution =
    [{topologyKey: "kubernetes.io/hostname", labelSelector: {matchLabels: {"job-name": "cut"}}}]'
eventually 60 "the scheduled test reports a dead link" eval "events_of node-3 | grep FabricFault"
expect_match "on both its nodes, and no other" "$(events_of node-1 | grep -c FabricFault) $(events_of node-2 | grep -c FabricFault || true)" '^1 0$'
eventually 60 "the operator confirms that link after a job's RDMA error" shows 'A test between node-[13] and node-[13] failed too' get diagnoses -o json
unfilter node-3
k delete job cut --wait=false >/dev/null
kubectl -n whichrank delete job scheduled --wait=false >/dev/null

set_port node-1 down
eventually 60 "a drained node gets a remediation, from the template" shows '^hard$' get rebootremediation node-1 -o 'jsonpath={.spec.strategy}'
set_port node-1 up
k patch rebootremediation node-1 --type merge --patch '{"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}' >/dev/null
eventually 60 "and is back once that has succeeded" is_in node-1 in-service
remediations=$(k get rebootremediations -o name)
expect_equal "the remediation is deleted" "$remediations" ""

set_port node-2 down
eventually 30 "another node is quarantined" is_in node-2 'quarantined|draining|drained|in-repair'
plugin acknowledge node-2
eventually 20 "an administrator takes it over" is_in node-2 acknowledged
expect_match "and it keeps its taint" "$(taints)" node-fault
upgrade --set nodes.taint=false
nodes_lack() { kubectl get nodes -o json | jq -e --arg pattern "$1" 'tojson | test($pattern) | not'; }
eventually 60 "switching off removes the taint, the state and the record" nodes_lack 'whichrank\.dev/(node-fault|state|record|checked)'
set_port node-2 up
