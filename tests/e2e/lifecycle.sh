#!/usr/bin/env bash
# Ordinary workloads, as teams write them. Each manifest's first line says what is right. They run side by side.
source tests/e2e/lib.sh
source tests/e2e/plugin.sh
need_cluster
use_namespace lifecycle whichrank.dev/inject=enabled

start() { for name; do k create -f "tests/e2e/manifests/$name.yaml" >/dev/null; done; }
pod_of_app() { k get pods -l "app=$1" -o json | jq -er '[.items[] | select(.metadata.deletionTimestamp | not)][0].metadata.name'; }
has_printed() { k logs "$1" | grep -q "$2"; }

# diagnoses NAME-PREFIX JQ-FILTER: of each, oldest first.
diagnoses() {
  k get diagnoses -o json | jq -r --arg job "$1" \
    '[.items[] | select(.spec.job.name | startswith($job)).status] | sort_by(.published)[] | '"$2"
}
has_diagnoses() {
  local said
  said=$(diagnoses "$1" "$2" | paste -sd ,)
  echo "$said"
  [[ $said == "$3" ]]
}
marks_of() {
  k get pod "$1" -o json | jq -r '[.metadata.annotations["whichrank.dev/diagnosis"], .metadata.labels["whichrank.dev/reason"],
    (.status.conditions[] | select(.status == "True" and (.type | startswith("whichrank.dev/"))).type)] | map(values) | join(" ")'
}
is_unmarked() { [[ -z $(marks_of "$1") ]]; }
warnings_about() {
  k get events --field-selector source=whichrank,type=Warning -o json |
    jq -r --arg name "$1" '.items[] | select(.involvedObject.name | startswith($name)).message'
}
expect_silence() {
  expect_equal "$2 has no Diagnosis" "$(diagnoses "$1" .summary)" ""
  expect_equal "and no Warning" "$(warnings_about "$1")" ""
}

start one-pod-pending
eventually 60 "one pod of the gang has its GPUs" has_pods 1 gang .spec.nodeName
start handled-error-then-evicted notebook-typo server-handled-oom restarts-in-place suspend inference-rollout sweep

eventually 300 "the Job has handled an error" has_printed job/embed 'shard 2 '
eventually 120 "so has the notebook" has_printed notebook 'Saving file'
eventually 120 "and the server" has_printed deployment/serve '200 OK'
eventually 120 "the healthy Job trains" has_printed job/queued 'step 2 '
eventually 120 "the other server is up" has_printed deployment/infer serving

eventually 120 "a container that restarts and trains on has its Diagnosis withdrawn" \
  has_diagnoses once '"\(.withdrawn) \(.recovered != null)"' 'true true'
eventually 30 "and its pod loses its marks" is_unmarked "$(pods_of once)"
eventually 30 "the Job says so" shows 'Normal +Recovered' describe job once
plugin_says "a job that recovered" 0 'was withdrawn' diagnose job/once

eventually 30 "the sweep has its pods" has_pods 2 sweep true
bad=$(pods_of sweep 1) good=$(pods_of sweep 0)
eventually 120 "one trial's bug is its own" has_diagnoses sweep '"\(.reason) \(.pods) \(.culprits[].pod)"' "ApplicationError 1 $bad"
plugin_says "the failed trial" 1 "^ApplicationError.*$bad.*1 of 2 failed" diagnose job/sweep
plugin_says "the other trial" 0 '^No failure' diagnose "pod/$good"
expect_equal "which is not held against its node" "$(plugin nodes | grep -c ApplicationError)" 0

pending=$(k get pods -l job-name=gang -o json | jq -r '.items[] | select(.spec.nodeName | not).metadata.name')
eventually 120 "a gang's Pending pod is named" has_diagnoses gang '"\(.reason) \(.culprits[].pod)"' "PeerPending $pending"
expect_match "with the GPUs held, and the scheduler's reason" "$(diagnoses gang .summary)" 'holds 5 GPUs.*Insufficient nvidia.com/gpu'
plugin_says "the same from the pods alone" 1 "^PeerPending: Pod $pending " diagnose job/gang --logs-only

# All of these have now run for longer than any verdict above took.
embed=$(pods_of embed)
for pod in "$embed" notebook "$(pod_of_app serve)" "$good"; do expect_equal "$pod has no mark" "$(marks_of "$pod")" ""; done
plugin_says "a server that handled an error" 0 '^No failure.*went on from.*CUDA out of memory' diagnose deployment/serve
k delete job gang once sweep --wait=false >/dev/null

k patch job queued --patch '{"spec": {"suspend": true}}' >/dev/null
old=$(pod_of_app infer)
k rollout restart deployment/infer >/dev/null
k create --raw "/api/v1/namespaces/$namespace/pods/$embed/eviction" -f - >/dev/null <<END
{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "$embed"}}
END
eventually 120 "the evicted Job retries" has_pods 1 embed ".metadata.name != \"$embed\" and $is_running"
eventually 60 "its verdict is the eviction" has_diagnoses embed '"\(.reason) \(.action)"' 'ProcessKilled resubmit'
eventually 120 "the old server has gone" eval "! k get pod $old"
node=$(k get pod "$(pod_of_app infer)" -o 'jsonpath={.spec.nodeName}')
kubectl drain "$node" --pod-selector app=infer --timeout 3m >/dev/null
kubectl uncordon "$node" >/dev/null
eventually 60 "the suspended Job has no pods" has_pods 0 queued true
k patch job queued --patch '{"spec": {"suspend": false}}' >/dev/null
k delete job embed --wait=false >/dev/null

# Pod 0 crashes, and pod 1 loses its peer. Both restart in place and train on, until rank 2, in pod 1, falls asleep.
add_recording stall
# shellcheck disable=SC2016 # for the pod's shell
plain_job phoenix 2 stall '[ -e /state/ran ] || { touch /state/ran; await; crash_with_peer; }
  listen $((2 * index)) $((2 * index + 1)); [ $index = 0 ] || hang; step_until_told' \
  'del(.spec.podFailurePolicy, pod.securityContext, trainer.securityContext) | .spec.backoffLimit = 9 |
   pod.restartPolicy = "OnFailure" | .spec.template.metadata.annotations["whichrank.dev/stall-alarm-seconds"] = "1" |
   .spec.template.metadata.annotations["whichrank.dev/evidence"] = "enabled" |
   pod.volumes += [{name: "state", emptyDir: {}}] | trainer.volumeMounts += [{name: "state", mountPath: "/state"}]'
eventually 240 "both pods run" has_pods 2 phoenix "$is_running"
eventually 60 "the resumed Job trains" has_printed job/queued 'step 1 '
k delete job queued --wait=false >/dev/null
first=$(pods_of phoenix 0) second=$(pods_of phoenix 1)
story='"\(.reason) \(.culprits[0].pod) \(.withdrawn)"'
release phoenix
eventually 180 "a crash is named, and recovered from" has_diagnoses phoenix "$story" "ApplicationError $first true"
eventually 30 "the culprit loses its marks" is_unmarked "$first"
eventually 30 "as does its victim" is_unmarked "$second"
k exec "$first" -c trainer -- touch /tmp/stall
both="ApplicationError $first true,CollectiveStalled $second false"
eventually 240 "the hang that follows has its own Diagnosis" has_diagnoses phoenix "$story" "$both"
plugin_says "which diagnose shows" 1 "^CollectiveStalled.*ank 2 .pod $second" diagnose job/phoenix

expect_silence notebook "the notebook"
expect_silence serve "the server"
k delete deployments --all --cascade=foreground >/dev/null
clear_namespace
expect_silence queued "a Job that was suspended, resumed and deleted"
expect_silence infer "a Deployment that was rolled, drained and deleted"
has_diagnoses phoenix "$story" "$both" >/dev/null || fail "deleting the hung job changed its verdict"
plugin_says "a hung job that was deleted" 1 "^CollectiveStalled.*ank 2 .pod $second" diagnose job/phoenix
