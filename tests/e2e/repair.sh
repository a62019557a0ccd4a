#!/usr/bin/env bash
# A node's way back, with the three nodes and the values that fabric.sh left.
source tests/e2e/lib.sh
source tests/e2e/nodes.sh
source tests/e2e/plugin.sh
need_cluster
use_tenant repair

repairs() { kubectl -n whichrank get jobs -l whichrank.dev/node-task=repair -o name | wc -l; }

k run resident --image localhost/busybox:test --labels app=resident --restart Never --overrides '{"spec": {"nodeName": "node-2",
  "terminationGracePeriodSeconds": 1, "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
  "containers": [{"name": "resident", "image": "localhost/busybox:test", "command": ["sleep", "9999"],
    "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}' >/dev/null
k create poddisruptionbudget resident --selector app=resident --min-available 1 >/dev/null
k wait pod resident --for condition=Ready --timeout 3m >/dev/null

set_port node-2 down
plain_job retried 1 none true '.spec.backoffLimit = 0 | setting("NCCL_IB_HCA"; "rxe0") |
  pod.tolerations = [{operator: "Exists"}] |
  pod.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution =
    [{weight: 100, preference: {matchFields: [{key: "metadata.name", operator: "In", values: ["node-2"]}]}}]'
eventually 90 "a Job that prefers the node and tolerates its taint completes" job_is retried Complete
expect_equal "after one pod was blocked on node-2, and the retry kept off it" \
  "$(count_pods retried ".spec.nodeName == \"node-2\" and $(blocked_with 91)") $(count_pods retried '.spec.nodeName != "node-2"')" "1 1"

eventually 60 "the node is being drained" is_in node-2 draining
# The drain evicts the operator too, if it runs there. The replica to kill is the one that leads after that.
eventually 60 "a replica on another node leads" leader_pod 'select(.spec.nodeName != "node-2")'
leader=$(leader_pod .metadata.name)
expect_equal "but a disruption budget holds its pod" "$(k get pod resident -o 'jsonpath={.metadata.deletionTimestamp}')$(repairs)" 0
cluster exec "$(leader_pod .spec.nodeName)" ctr --namespace k8s.io tasks kill --signal KILL \
  "$(leader_pod '.status.containerStatuses[0].containerID | sub(".*//"; "")')"
k delete poddisruptionbudget resident >/dev/null
eventually 120 "with $leader killed, the node is back in service" is_in node-2 in-service
eventually 20 "without its taint" eval "[[ -z \$(taints) ]]"
expect_equal "its pod was evicted, and one Job repaired it" "$(k get pods -l app=resident -o name)$(repairs)" 1
for reason in Quarantined Draining Drained InRepair Retesting InService; do expect_match "Events show $reason" "$(events_of node-2)" "Node$reason"; done

cluster exec node-2 touch /var/lib/unrepairable
set_port node-2 down
eventually 90 "a repair that fails ends in a call for a person" is_in node-2 needs-person
plugin_says "nodes says so" 0 'node-2 +faulty,needs-person,tainted' nodes
plugin_says "and check does not pass a node whose only port is down" 1 'node-2:.*has a fault: .*rxe0' check node-2
set_port node-2 up
sleep 8
expect_equal "and not in a loop, even once the port is back" "$(state_of node-2) $(repairs)" "needs-person 2"
plugin release node-2
eventually 30 "an administrator releases it" is_in node-2 in-service
eventually 20 "without its taint" eval "[[ -z \$(taints) ]]"

for node in node-{1,2,3}; do cluster exec "$node" ip link set eth1 down & done
wait
eventually 30 "when every node fails, the operator says what it withholds" eval "events_of node-1 | grep ActionWithheld"
sleep 32 # longer than nodes.settleSeconds
for node in node-{1,2,3}; do expect_match "$node is not drained" "$(state_of "$node")" '^(suspect|quarantined)$'; done
for node in node-{1,2,3}; do set_port "$node" up; done
for node in node-{1,2,3}; do eventually 30 "$node is back" is_in "$node" in-service; done
plugin_says "report adds it up" 0 "GPU-hours were lost.*node's fault to its return.*by node" report
k delete jobs --all --wait=false >/dev/null
