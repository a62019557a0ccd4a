#!/usr/bin/env bash
# The preflight and the sidecar from manifests/standalone, with no operator.
source tests/e2e/lib.sh
source tests/e2e/plugin.sh
need_cluster

use_namespace standalone
kubectl apply -f manifests/standalone/fence.yaml >/dev/null
k apply -f manifests/standalone/rbac.yaml >/dev/null
add_recording stall

# An emulated node needs more than 2 s for a TLS handshake when it is busy.
manifest=$(mktemp)
kubectl create --dry-run=client -o json -f manifests/standalone/job.yaml |
  jq '.spec.template.spec.initContainers[0].env += [{name: "WHICHRANK_NETWORK_SECONDS", value: "20"}]' >"$manifest"

set_port node-2 down
job_from "$manifest" dead-port 1 none true 'on_node("node-2") | setting("NCCL_IB_HCA"; "rxe0")'
job_from "$manifest" healthy 1 stall train 'on_node("node-1")'
eventually 120 "a dead port blocks the pod" has_pods 1 dead-port "$(blocked_with 91)"
described=$(k describe pod "$(pods_of dead-port)")
expect_match "describe says why" "$described" 'Message:.*rxe0.*DOWN'
expect_match "describe says what to do" "$described" 'Next: '
expect_equal "the trainer never started" "$(count_pods dead-port '.status.containerStatuses[0].state.waiting')" 1
plugin_says "a blocked job" 1 '^PreflightFailed: .*node node-2.*rxe0.*DOWN' diagnose job/dead-port
set_port node-2 up

eventually 120 "a healthy pod runs, and its Job ends" job_is healthy Complete
expect_equal "it has no diagnosis" "$(count_pods healthy "$has_verdict")" 0
expect_match "it shows its preflight" "$(annotation "$(pods_of healthy)" preflight)" '^Go\..*pass:.*hostname'
plugin_says "a healthy job" 0 '^No failure found in [1-9]' diagnose job/healthy

job_from "$manifest" timeout 1 stall 'train; go_wrong; exit 134'
start_twins "$manifest"
eventually 120 "the Job of a pod that fails at once ends" job_is timeout Failed
pod=$(pods_of timeout)
described=$(k describe pod "$pod")
expect_match "the annotation is in describe" "$described" 'whichrank.dev/diagnosis:[[:space:]]+CollectiveTimeout: '
expect_match "so is the label" "$described" 'whichrank.dev/reason=CollectiveTimeout'
expect_match "so is the Event" "$described" 'Warning +CollectiveTimeout .* whichrank '
expect_equal "there is one Event" "$(count_events "$pod")" 1
expect_equal "the sidecar exits 0" "$(count_pods timeout '.status.initContainerStatuses[1].state.terminated.exitCode == 0')" 1
plugin_says "a failed job, from its log" 1 "^CollectiveTimeout: .*$pod/trainer.log:[0-9]+" diagnose job/timeout
bundle_agrees timeout
plugin_says "a job that never was" 2 'no pods in namespace standalone, and no Diagnosis' diagnose job/none
plugin_says "doctor misses the chart" 1 'fail +crd .*fail +injection .*helm' doctor
expect_equal "kubectl completes the job's name" \
  "$(PATH=$BIN:$PATH kubectl __complete whichrank diagnose -n standalone job/ti 2>/dev/null | head -n 1)" job/timeout

eventually 120 "one of two pods with one hostname is blocked" has_pods 1 twins "$(blocked_with 92)"
mapfile -t twins < <(pods_of twins)
expect_match "it is the second, and names the first" "$(k describe pod "${twins[1]}")" "Pod ${twins[0]} .*same hostname"
expect_equal "the first still runs" "$(count_pods twins "$is_running")" 1

token=$(k create token whichrank-standalone --bound-object-kind Pod --bound-object-name "${twins[0]}")
server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
patch_as_sidecar() {
  k --kubeconfig /dev/null --server "$server" --certificate-authority "$CLUSTER_STATE/pki/ca.crt" --token "$token" \
    patch pod "$1" --patch "$2" 2>&1 || true
}
ours='{"metadata": {"labels": {"whichrank.dev/reason": "Test"}}}'
expect_match "the fence lets a sidecar label its pod" "$(patch_as_sidecar "${twins[0]}" "$ours")" patched
expect_match "but no other pod" "$(patch_as_sidecar "${twins[1]}" "$ours")" 'only about its own pod'
expect_match "nor change another label" "$(patch_as_sidecar "${twins[0]}" '{"metadata": {"labels": {"job-name": null}}}')" 'only its own'
expect_match "nor an image" \
  "$(patch_as_sidecar "${twins[0]}" '{"spec": {"containers": [{"name": "trainer", "image": "other"}]}}')" 'only its own'

rm "$manifest"
clear_namespace
