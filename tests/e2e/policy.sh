#!/usr/bin/env bash
# The podFailurePolicy of manifests/examples/job.yaml retries node faults elsewhere and fails fast on code faults.
source tests/e2e/lib.sh
source tests/e2e/plugin.sh
need_cluster
use_tenant policy

node_fault() { kubectl get node node-2 -o json | jq -r '.status.conditions[] | select(.type == "whichrank.dev/NodeFault") | "\(.status) \(.reason)"'; }
taints() { kubectl get node node-2 -o 'jsonpath={.spec.taints[*].key}'; }

# With a second port that is up, the agent alone has only a doubt: the pod that needs the dead one settles it.
cluster exec node-2 sh -c 'ip link add spare0 up type dummy && rdma link add spare type rxe netdev spare0'
set_port node-2 down
sleep 8
tainted=$(taints)
expect_equal "one dead port of two taints nothing" "$tainted" ""
plain_job retried 1 none true '.spec.backoffLimit = 0 | setting("NCCL_IB_HCA"; "rxe0") |
  pod.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution =
    [{weight: 100, preference: {matchFields: [{key: "metadata.name", operator: "In", values: ["node-2"]}]}}]'
eventually 180 "the Job completes, though it may not fail once" job_is retried Complete
expect_match "it was blocked on node-2" "$(count_pods retried ".spec.nodeName == \"node-2\" and $(blocked_with 91)")" '^[1-9]'
expect_equal "and ran on node-1" "$(count_pods retried '.spec.nodeName == "node-1" and .status.phase == "Succeeded"')" 1
expect_equal "the node has a condition and a taint" "$(node_fault) $(taints)" "True RdmaPortsFailed whichrank.dev/node-fault"
expect_match "and an Event" "$(kubectl describe node node-2)" 'Warning +RdmaPortsFailed .*rxe0'

use_namespace flood whichrank.dev/inject=enabled
k create -f tests/e2e/manifests/blocked-flood.yaml >/dev/null
has_blocked_two() { (($(count_pods flood '.metadata.labels["whichrank.dev/verdict"]') >= 2)); }
eventually 90 "two pods of a Job with nowhere else to go have a verdict" has_blocked_two
expect_equal "and share one Diagnosis" "$(k get diagnoses -o name | wc -l)" 1
clear_namespace
namespace=policy

cluster exec node-2 sh -c 'rdma link delete spare && ip link delete spare0'
set_port node-2 up
eventually 60 "with its port back and a card gone, the node says what it lacks" \
  shows '1 of the 2 RDMA cards' get node node-2 -o 'jsonpath={.status.conditions[*].message}'
expect_equal "and stays out" "$(taints)" whichrank.dev/node-fault
plugin release node-2
eventually 60 "until an administrator accepts that" eval "[[ \"\$(node_fault)/\$(taints)\" == 'False Healthy/' ]]"

add_recording raise
plain_job buggy 1 raise 'log=/recording/trainer-1.log; train; go_wrong; exit 1' '.spec.backoffLimit = 5'
eventually 120 "a bug fails the Job" job_is buggy Failed
expect_match "by the policy" "$(k get job buggy -o 'jsonpath={.status.conditions[*].message}')" whichrank.dev/CodeFault
expect_equal "at the first try" "$(count_pods buggy true)" 1
clear_namespace
