#!/usr/bin/env bash
# Healthy pods run as they would without injection, whatever happens to the sidecar or is mistyped in the chart.
source tests/e2e/lib.sh
source tests/e2e/plugin.sh
need_cluster
manifests=tests/e2e/manifests
ours() { kubectl --namespace whichrank "$@"; }
pod_is() { k get pod "$1" -o json | jq -e "$2"; }
is_ready='any(.status.conditions[]; .type == "Ready" and .status == "True")'
has_sidecar='.status.initContainerStatuses[1].name == "whichrank-sidecar"'

root=$CLUSTER_STATE/lib64-dangling
install -D /bin/busybox "$root/bin/true"
mkdir -p "$root/usr"
ln -sfn /opt/gone/lib64 "$root/usr/lib64"
cluster image localhost/lib64-dangling:test "$root" >"$root.tar"
cluster load "$root.tar"

# All start side by side. admission.sh has the manifests that need no node.
use_namespace harmless whichrank.dev/inject=enabled
k create -f $manifests/privileged-no-rdma.yaml -f $manifests/image-lib64-dangling.yaml >/dev/null
# Its trainer fails in a way that the sidecar would stay to report, and the Job may try once more.
add_recording raise
kubectl create --dry-run=client -o json -f $manifests/short-grace-exit-code.yaml | jq 'del(.metadata.namespace) |
  .spec.template.spec |= (.nodeName = "node-1" | .volumes = [{name: "recording", configMap: {name: "raise"}}] |
    .containers[0] += {command: ["sh", "-c", "cut -d\" \" -f2- /recording/trainer-1.log; sleep 3; exit 42"],
                       volumeMounts: [{name: "recording", mountPath: "/recording"}]})' | k create -f - >/dev/null

eventually 120 "a privileged pod that uses no RDMA starts on a RoCE node" pod_is lone "$is_ready and $has_sidecar"
described=$(k describe pod lone)
expect_equal "describe shows the start of the CA, once" "$(grep -c 'BEGIN CERTIFICATE' <<<"$described") $(grep -c 'END CERTIFICATE' <<<"$described")" "1 0"
echo "describe has $(wc -l <<<"$described") lines"

health() {
  k get pod lone -o json | jq -c '.status | [(.initContainerStatuses + .containerStatuses)[] | {name, restartCount, ready}],
    (.conditions[] | select(.type == "Ready"))'
}
before=$(health)
id=$(k get pod lone -o 'jsonpath={.status.initContainerStatuses[1].containerID}')
# shellcheck disable=SC2016 # for the node's shell
cluster exec node-2 sh -c 'for pid in $(cat $(find /sys/fs/cgroup -type d -name "*$0*")/cgroup.procs); do
  grep -q "^NSpid:.*[[:space:]]1$" /proc/$pid/status || kill -KILL $pid; done' "${id#*//}"
eventually 60 "the sidecar's killed working process starts again" \
  shows 'ended by signal 9.*serving metrics' logs lone -c whichrank-sidecar

eventually 180 "a Job with a short grace period ends" job_is requeue Failed
expect_match "by its backoff limit, not its rule on exit codes" \
  "$(k get job requeue -o 'jsonpath={.status.conditions[*].reason}')" '^(BackoffLimitExceeded ?)+$'
expect_equal "for both of its sidecars exited 0" \
  "$(count_pods requeue "$has_sidecar and .status.initContainerStatuses[1].state.terminated.exitCode == 0")" 2

eventually 60 "a Job whose image has a dangling /usr/lib64 completes" job_is lib64-dangling Complete
expect_equal "with the plugin mounted" \
  "$(count_pods lib64-dangling 'any(.spec.containers[0].volumeMounts[]; .name == "whichrank-nccl")')" 1
k delete job lib64-dangling --cascade=foreground >/dev/null

our_pods() { ours get pods -o json | jq -c '[.items[].metadata | [.uid, .deletionTimestamp]] | sort'; }
ours_before=$(our_pods)
k create -f $manifests/priority-job-evicts-agent.yaml >/dev/null
eventually 60 "the scheduler finds no pod to pre-empt for a job that needs a whole node" shows 'Insufficient cpu.*preemption: ' \
  get pods -l job-name=whole-node -o 'jsonpath={.items[*].status.conditions[*].message}'
expect_equal "so the agent and the operator stay" "$(our_pods)" "$ours_before"
k delete -f $manifests/priority-job-evicts-agent.yaml --cascade=foreground >/dev/null

expect_equal "no container of the first pod has restarted, or been unready" "$(health)" "$before"
# --force, because the pod has no controller.
expect_match "a drain needs no --delete-emptydir-data" \
  "$(kubectl drain node-2 --dry-run=server --force --ignore-daemonsets --pod-selector whichrank.dev/injected 2>&1)" \
  'evicting pod harmless/lone'

expect_match "Helm refuses a misspelt threshold, by name" \
  "$(chart upgrade --reuse-values --values $manifests/values-misspelt-threshold.yaml 2>&1 || true)" expected_gpu

# The replicas that replace the evicted ones belong to the release before the upgrade.
operators=(-l app.kubernetes.io/component=operator)
mapfile -t evicted < <(ours get pods "${operators[@]}" -o name)
chart upgrade --reuse-values --values $manifests/values-bad-tag.yaml
ours delete "${evicted[@]}" >/dev/null
injected_images() {
  k create -f <(sed 's/name: lone/name: trial/' $manifests/privileged-no-rdma.yaml) --dry-run=server \
    -o 'jsonpath={.spec.initContainers[*].image}'
}
good='localhost/whichrank:dev localhost/whichrank:dev'
eventually 120 "the restarted operators inject again" eval "[[ \$(injected_images) ]]"
expect_equal "the image that they run, not the mistyped one" "$(injected_images)" "$good"
eventually 60 "the new replica cannot pull its image" eval "ours get pods ${operators[*]} | grep -E 'ErrImage|ImagePull'"
plugin_says "doctor names the tag" 1 'fail +operator [^'$'\n'']*no-such-tag' doctor --canary-seconds 0
helm --namespace whichrank rollback whichrank >/dev/null
expect_equal "so it is at once after the rollback" "$(injected_images)" "$good"
ours rollout status deployment/whichrank --timeout 3m >/dev/null
ours rollout status daemonset/whichrank-agent --timeout 3m >/dev/null

# The node is tainted when its agent sees the port down, which a pod that names its node does not mind.
set_port node-2 down
sed 's/name: lone/name: lone-too/' $manifests/privileged-no-rdma.yaml | k create -f - >/dev/null
eventually 120 "a GPU pod starts after all that, and though the port is down" pod_is lone-too "$is_ready and $has_sidecar"
set_port node-2 up
clear_namespace
eventually 60 "node-2 takes pods again" eval "[[ -z \$(kubectl get node node-2 -o 'jsonpath={.spec.taints}') ]]"
