#!/usr/bin/env bash
# With the chart and one label, unchanged Jobs in a restricted namespace are blocked or explained.
source tests/e2e/lib.sh
source tests/e2e/plugin.sh
need_cluster
use_tenant research

diagnosis_of() { k get diagnoses -o json | jq -ec --arg job "$1" '.items[] | select(.spec.job.name == $job) | .status'; }
blames() { has_pods "$2" "$1" ".metadata.annotations[\"whichrank.dev/diagnosis\"] // \"\" | gsub(\"\n\"; \" \") | test(\"$3\")"; }

# The node is tainted as soon as its agent sees the port down, so this pod has to insist.
set_port node-2 down
plain_job dead-port 1 none true \
  'keep_failed_pods | on_node("node-2") | pod.tolerations = [{operator: "Exists"}] | setting("NCCL_IB_HCA"; "rxe0")'
eventually 120 "a dead port blocks the pod" has_pods 1 dead-port "$(blocked_with 91) and $has_verdict"
eventually 30 "its annotation says why" has_annotation "$(pods_of dead-port)" preflight 'Blocked.*rxe0.*DOWN.*Next: '
eventually 30 "it has a Diagnosis" diagnosis_of dead-port
expect_equal "which says to resubmit" "$(diagnosis_of dead-port | jq -r '"\(.reason) \(.action)"')" "PreflightFailed resubmit"
eventually 30 "the node's fault is confirmed" eval "plugin nodes | grep -q faulty"
plugin_says "the faulty node comes first" 0 $'LAST FAILURE\nnode-2 +faulty[a-z,]* +8 +1 +1 +PreflightFailed' nodes
as_viewer plugin_says "a tenant sees what it may" 0 'may not list nodes.*node-2 +unknown' nodes
set_port node-2 up
eventually 60 "node-2 takes pods again" eval "[[ -z \$(kubectl get node node-2 -o 'jsonpath={.spec.taints}') ]]"

start_twins manifests/examples/job.yaml
eventually 120 "a repeated hostname blocks one pod" has_pods 1 twins "$(blocked_with 92)"
eventually 30 "it is the later one" has_annotation "$(pods_of twins | tail -n 1)" preflight 'Blocked.*same hostname'
clear_namespace

add_recording stall
# The job writes its dumps to PyTorch's default path, which is on a volume of its own.
plain_job stall 4 stall 'train; await; go_wrong; dump; hang' 'keep_failed_pods |
  pod.volumes += [{name: "tmp", emptyDir: {}}] | trainer.volumeMounts += [{name: "tmp", mountPath: "/tmp"}]'
eventually 240 "four pods train" has_pods 4 stall "$is_running"
expect_equal "with no variable but the Job's own" \
  "$(count_pods stall '[.spec.containers[0].env[]?.name] - ["JOB_COMPLETION_INDEX"] == []')" 4
release stall
culprit=$(pods_of stall 2)
guilty="ank 2 .pod $culprit, node $(k get pod "$culprit" -o 'jsonpath={.spec.nodeName}')"
eventually 120 "all four name the same rank, pod and node" blames stall 4 "^CollectiveTimeout.*$guilty"
eventually 30 "the Job has the Event" has_events stall
for pod in $(pods_of stall); do
  eventually 30 "describe shows $pod's Event" shows "Warning +CollectiveTimeout .*$guilty" describe pod "$pod"
done
eventually 30 "kubectl get diagnoses is a table" shows "stall +CollectiveTimeout +r$guilty" get diagnoses
eventually 30 "the Diagnosis has the waiting line" eval "diagnosis_of stall | grep -q 'train.py:30'"
plugin_says "the logs alone name the same rank" 1 "^CollectiveTimeout: .*$guilty" diagnose job/stall --logs-only
plugin_says "the Diagnosis knows more" 1 "$guilty.*train.py:30.*because it rests on dumps" diagnose "pod/$culprit"
bundle_agrees stall --logs-only
clear_namespace
expect_equal "it outlives the pods, with the last step and the culprit's last lines" \
  "$(diagnosis_of stall | jq -c '[.last_step, (.culprit_last_lines | length > 0), .culprits[0].rank]')" '[2,true,2]'
plugin_says "a job whose pods are gone" 1 "$guilty.*because the pods are gone" diagnose job/stall

# Pod 2 prints nothing of its end: only the cluster knows that it ran out of memory.
add_recording oom
# shellcheck disable=SC2016 # for the pod's shell
plain_job oom 3 oom 'train; await; [ $index = 2 ] && exec tail /dev/zero; sleep 5; go_wrong; exit 134' \
  'keep_failed_pods | trainer.resources.limits.memory = "96Mi"'
eventually 240 "three pods train" has_pods 3 oom "$is_running"
release oom
eventually 120 "one is OOMKilled" has_pods 1 oom '.status.containerStatuses[0].state.terminated.reason == "OOMKilled"'
eventually 120 "the Job ends" job_is oom Failed
eventually 60 "all three name it" blames oom 3 "^HostOutOfMemory.*$(pods_of oom 2)"
eventually 30 "as does the Diagnosis" shows "oom +HostOutOfMemory .*$(pods_of oom 2)" get diagnoses
expect_equal "and only it" "$(diagnosis_of oom | jq -r '[.culprits[].pod] | unique | join(" ")')" "$(pods_of oom 2)"
clear_namespace
