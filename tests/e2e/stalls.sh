#!/usr/bin/env bash
# A replayed stall, from the silence to `kubectl describe`. The trainers are root; the sidecars are not.
source tests/e2e/lib.sh
source tests/e2e/plugin.sh
need_cluster

chat=$CLUSTER_STATE/chat
tests/rigs/cluster exec control python3 tests/e2e/chat.py >"$chat" 2>/dev/null &
listener=$!
trap 'describe_trouble $?; kill "$listener"' EXIT

# restart_sidecar POD: kills it where it runs, and waits for the kubelet to start another.
restart_sidecar() {
  local node id
  node=$(k get pod "$1" -o 'jsonpath={.spec.nodeName}')
  id=$(k get pod "$1" -o 'jsonpath={.status.initContainerStatuses[1].containerID}')
  cluster exec "$node" sh -c "kill -9 \$(cat \$(find /sys/fs/cgroup -type d -name '*${id#*//}*')/cgroup.procs)"
  eventually 90 "the killed sidecar runs again" eval \
    "k get pod $1 -o json | jq -e '.status.initContainerStatuses[1] | .restartCount == 1 and .state.running'"
}
sidecar_said() { k logs "$1" -c whichrank-sidecar | grep -q "$2"; }

# With no operator, one pod holds all four ranks, and has a pipe of its own.
use_namespace stalls-alone
kubectl apply -f manifests/standalone/fence.yaml >/dev/null
k apply -f manifests/standalone/rbac.yaml >/dev/null
add_recording stall
job_from manifests/standalone/job.yaml alone 1 stall 'listen 0 1 2 3; train; hang' \
  'pod.initContainers[1].args += ["--alarm-seconds=5"] | on_node("node-2") |
   pod.initContainers[0].args += ["--only=acs", "--pipe-folder=/var/run/whichrank/pipes"] |
   (trainer, pod.initContainers[1]).env += [{name: "TORCH_NCCL_DEBUG_INFO_PIPE_FILE", value: "/var/run/whichrank/pipes/rank_"}]'

# With the chart, two pods hold two each, and only the first prints.
use_namespace stalls whichrank.dev/inject=enabled
add_recording stall
# shellcheck disable=SC2016 # for the pod's shell
plain_job stall 2 stall 'listen $((2 * index)) $((2 * index + 1)); [ $index = 0 ] || hang; step_until_told' \
  'keep_failed_pods | del(pod.securityContext, trainer.securityContext) |
   .spec.template.metadata.annotations["whichrank.dev/evidence"] = "enabled"'
eventually 240 "both pods train" has_pods 2 stall "$is_running"
first=$(pods_of stall 0) culprit=$(pods_of stall 1)
named="ank 2 .pod $culprit, node node-.. has not entered ALLREDUCE #4.*Waiting at .*train.py:30"

# As in a real job, every rank has opened its pipe some steps before the last one.
eventually 60 "the second has its pipes" k exec "$culprit" -c trainer -- test -p /var/run/whichrank/pipes/rank_3.pipe
steps=$(k logs "$first" -c trainer | wc -l)
eventually 60 "the first prints more steps" shows "step $((steps + 5)) " logs "$first" -c trainer
k exec "$first" -c trainer -- touch /tmp/stall
silent_since=$SECONDS

namespace=stalls-alone
alone=$(pods_of alone)
eventually 120 "alone, a stall becomes an Event" has_events "$alone"
before=$(annotation "$alone" diagnosis)
expect_match "that names the rank" "$before" '^CollectiveStalled.*ank 2 .* has not entered ALLREDUCE #4'
restart_sidecar "$alone"
eventually 90 "it finds the stall again" sidecar_said "$alone" 'CollectiveStalled.*ank 2 '
eventually 60 "and leaves the same annotation" eval "[[ \$(annotation $alone diagnosis) == \"\$before\" ]]"
expect_equal "with no second Event" "$(count_events "$alone")" 1
k delete job alone --wait=false >/dev/null

namespace=stalls
while ((SECONDS - silent_since < 30)); do sleep 1; done
# On a slow machine the steps above may have outlasted the default alarm of 300 s.
if ((SECONDS - silent_since < 240)); then
  files=$(k exec "$culprit" -c trainer -- sh -c 'echo /var/run/whichrank/*')
  [[ $files == *pipes* && $files != *trace_* ]] || fail "before the alarm, the job's folder holds: $files"
  echo "ok: no dump is asked for before the alarm"
  expect_equal "and there is no message" "$(grep -c 'stalls/stall' "$chat")" 0
fi
k annotate pod "$first" whichrank.dev/stall-alarm-seconds=1 >/dev/null
eventually 240 "at the alarm, dumps name the rank" has_events "$culprit"
expect_match "describe shows it" "$(k describe pod "$culprit")" "Warning +CollectiveStalled .*$named"
eventually 30 "as does its Diagnosis" shows "stall +CollectiveStalled +rank 2 .pod $culprit" get diagnoses
eventually 60 "and the outgoing webhook" grep -q "stalls/stall.*CollectiveStalled.*ank 2 .pod $culprit" "$chat"
plugin_says "diagnose shows it" 1 "CollectiveStalled.*ank 2 " diagnose job/stall
expect_equal "the job was left running" "$(count_pods stall "$is_running")" 2
k annotate pod "$first" whichrank.dev/on-stall=end >/dev/null
eventually 120 "until its owner asks for the end" job_is stall Failed
expect_match "which does not change the verdict" "$(k get diagnoses)" "stall +CollectiveStalled +rank 2 "
expect_equal "or add an Event" "$(count_events "$culprit")" 1
clear_namespace
