#!/usr/bin/env bash
# What is done to faulty nodes, across changes of leader. The API server, the scheduler and the controllers are real, and
# the operator runs beside them with the chart's rights. The nodes have no kubelet, and this script reports for their agents.
export CLUSTER_STATE=${CLUSTER_STATE:-/var/tmp/whichrank-e2e}-leaders
source tests/e2e/lib.sh
source tests/e2e/nodes.sh
need_root
[[ -e ${CLUSTER_TOOLS:-/var/cache/whichrank-cluster}/installed ]] || skip "the test cluster needs micromamba to be installed"

finish() {
  (($1 == 0)) || { tail -n 20 "$CLUSTER_STATE/log/whichrank-operator.log" && kubectl get nodes -o yaml; } >&2 || true
  jobs -p | xargs -r kill 2>/dev/null || true
  cluster down
}
cluster down 2>/dev/null
trap 'finish $?' EXIT
cluster up 0
kubectl create -f tests/e2e/manifests/remediation.yaml >/dev/null
chart install --create-namespace --values tests/e2e/manifests/values-upkeep.yaml --values tests/e2e/manifests/values-breaker.yaml
kubectl -n whichrank scale deployment whichrank --replicas 0 >/dev/null
kubectl -n whichrank get deployment whichrank -o json |
  jq '.spec.template.metadata.annotations["whichrank.dev/settings"] | fromjson |
    .nodes += {checkIdleHours: 0, drainBarePods: false, drainEmptyDirs: false}' >"$CLUSTER_STATE/chart.json"
save_account whichrank
use_namespace upkeep
operator=(tests/rigs/cluster exec control env KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=6443
  WHICHRANK_SERVICE_ACCOUNT="$CLUSTER_STATE/whichrank" WHICHRANK_POD_IP=127.0.0.1 "$BIN/whichrank-operator")

metric_is() { cluster exec control curl -fsS http://127.0.0.1:8080/metrics | grep -x "whichrank_$1 $2"; }
stop_leader() {
  [[ -n ${leader:-} ]] || return 0
  kill "$leader"
  wait "$leader"
  leader=
}
no_drain='.nodes += {drain: false, remediationTemplate: null}'
# new_leader JQ-FILTER: with the chart's settings, changed by the filter.
new_leader() {
  stop_leader
  jq "$1" "$CLUSTER_STATE/chart.json" >"$CLUSTER_STATE/settings.json"
  "${operator[@]}" --settings "$CLUSTER_STATE/settings.json" &>>"$CLUSTER_STATE/log/whichrank-operator.log" &
  leader=$!
  eventually 30 "a new replica leads" metric_is leader 1
}

# post POD-NAMESPACE POD ROUTE BODY: prints the operator's answer and its status.
post() {
  local account token
  account=$(kubectl -n "$1" get pod "$2" -o 'jsonpath={.spec.serviceAccountName}')
  token=$(kubectl -n "$1" create token "$account" --bound-object-kind Pod --bound-object-name "$2" --audience whichrank.dev)
  cluster exec control curl -ksS -w ' %{http_code}' -H "Authorization: Bearer $token" -d "$4" "https://127.0.0.1:8443/v1/$3"
}
agent_of() {
  kubectl -n whichrank get pods -l app.kubernetes.io/component=agent --field-selector "spec.nodeName=$1" \
    -o 'jsonpath={.items[0].metadata.name}'
}
# report NODE STATUS [CARDS]: its agent's result for rdma-ports. Link tests go to the operator itself, which refuses them.
report() {
  local body
  body=$(jq -nc --arg status "$2" --argjson cards "${3:-1}" --arg node "$1" '{fabric: "https://127.0.0.1:8443/\($node)",
    findings: [{id: "rdma-ports", status: $status, summary: "Its ports gave \($status)."}],
    hardware: {gpus: 8, rdma_cards: $cards, active_ports: (if $status == "pass" then $cards else 0 end)}}')
  [[ $(post whichrank "$(agent_of "$1")" node "$body") == '{} 200' ]]
}
kept_out() {
  kubectl get nodes -o json | jq -r '[.items[] | . as $node | .spec.taints[]? | select(.key == "whichrank.dev/node-fault") |
    "\($node.metadata.name):\(.effect)"] | join(" ")'
}
are_kept_out() {
  local nodes
  nodes=$(kept_out) && echo "$nodes" && [[ $nodes == "$1" ]]
}
pod_of() { k get pods -l "app=$1" -o 'jsonpath={.items[0].metadata.name}'; }

for node in node-{1,2,3}; do
  jq -n --arg node "$node" '{apiVersion: "v1", kind: "Node", metadata: {name: $node, labels: {"kubernetes.io/os": "linux"}},
    status: {capacity: {cpu: 8, memory: "8Gi", pods: 99, "nvidia.com/gpu": 8}, conditions: [{type: "Ready", status: "True"}]}}' |
    kubectl create -f - >/dev/null
done
new_leader "$no_drain"
for node in node-{1,2,3}; do eventually 30 "$node's agent is heard" report "$node" pass; done

report node-1 fail
eventually 10 "a node whose port is down is tainted" are_kept_out node-1:NoSchedule
eventually 10 "and quarantined" is_in node-1 quarantined
earlier=$(kubectl get node node-1 -o json |
  jq -c '.metadata.annotations["whichrank.dev/health"] | fromjson | .faults["rdma-ports"].since |= (fromdate - 660 | todate)')
kubectl annotate --overwrite node node-1 "whichrank.dev/health=$earlier" >/dev/null
report node-2 fail
eventually 10 "so is another, 11 minutes later" are_kept_out "node-1:NoSchedule node-2:NoSchedule"
new_leader "$no_drain"
for node in node-{1,2}; do report "$node" fail; done
report node-3 pass
sleep 3
are_kept_out "node-1:NoSchedule node-2:NoSchedule" || fail "a change of leader took a taint away"
metric_is checks_demoted 0 || fail "a change of leader demoted the check"

report node-1 pass
report node-2 skip 0
eventually 10 "a node returns when it passes, and not when its card has gone" are_kept_out node-2:NoSchedule
"$BIN/whichrank" release node-2
eventually 10 "unless an administrator accepts that" is_in node-2 in-service
report node-2 pass

k run asker --image none --labels whichrank.dev/injected=true --overrides '{"spec": {"nodeName": "node-3"}}' >/dev/null
for node in node-{1,2}; do report "$node" fail; done
eventually 10 "two at once demote the check" metric_is checks_demoted 1
eventually 10 "and are not tainted" are_kept_out ""
new_leader "$no_drain"
expect_match "a leader that has heard no agent tells a pod the same" "$(post upkeep asker peers '{}')" \
  '"demoted":\["rdma-ports"\].*"responders":.*node-[12].*node-[12].* 200$'
expect_match "it tests the link between that pod's responders" "$(post upkeep asker witness '{"nodes": ["node-1", "node-2"]}')" ' 200$'
expect_match "and no other" "$(post upkeep asker witness '{"nodes": ["node-1", "node-3"]}')" ' 403$'
are_kept_out "" >/dev/null || fail "a change of leader tainted a node for a demoted check"
for node in node-{1,2}; do report "$node" pass; done
for node in node-{1,2}; do eventually 10 "$node is back" is_in "$node" in-service; done

kubectl label node node-1 nvidia.com/gpu.deploy.driver=true >/dev/null
k create -f tests/e2e/manifests/drain-spares.yaml >/dev/null
k create -f - >/dev/null <<<'{"apiVersion": "remediation.example.com/v1", "kind": "RebootRemediationTemplate",
  "metadata": {"name": "reboot"}, "spec": {"template": {"spec": {"strategy": "hard"}}}}'
k create -f - >/dev/null <<<'{"apiVersion": "remediation.example.com/v1", "kind": "RebootRemediation", "metadata":
  {"name": "node-1", "labels": {"whichrank.dev/node-task": "repair"}}, "status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}'
new_leader '.nodes.breakerNodes = 3'
tolerant=$(pod_of tolerant)
scratch=$(pod_of scratch)
report node-1 fail
eventually 10 "a node of the GPU Operator is marked" are_kept_out node-1:PreferNoSchedule
expect_equal "and cordoned" "$(kubectl get node node-1 -o 'jsonpath={.spec.unschedulable}')" true
k create -f tests/e2e/manifests/gpu-operand.yaml >/dev/null
eventually 10 "so it still gets a driver pod" shows '^node-1$' get pods -l app=driver -o 'jsonpath={.items[0].spec.nodeName}'

eventually 30 "a drain names the pods that it spares" shows "upkeep/bare, upkeep/$scratch run" get node node-1 -o json
expect_match "it has evicted the other" "$(k get pod "$tolerant" 2>&1 || true)" NotFound
expect_equal "and goes no further" "$(state_of node-1) $(pod_of bare) $(pod_of scratch)" "draining bare $scratch"
k delete pod/bare deployment/scratch >/dev/null
eventually 30 "once those have gone, a remediation replaces the one that an earlier repair left" \
  shows '^hard$' get rebootremediation node-1 -o 'jsonpath={.spec.strategy}'
expect_equal "though a pod that tolerates every taint is back" "$(state_of node-1) $(k get pods -l app=tolerant -o 'jsonpath={.items[*].spec.nodeName}')" \
  "in-repair node-1"

kubectl cordon node-2 >/dev/null
kubectl label node node-2 nvidia.com/gpu.deploy.driver=true >/dev/null
report node-2 fail
eventually 10 "a node that an administrator has cordoned fails too" shows node-fault get node node-2 -o 'jsonpath={.spec.taints}'
stop_leader
kubectl create clusterrolebinding clean-up --clusterrole cluster-admin --serviceaccount whichrank:whichrank >/dev/null
eventually 10 "the clean-up runs" "${operator[@]}" --clean-up whichrank
expect_equal "it leaves nothing of ours, and the administrator's cordon" "$(kubectl get nodes -o json |
  jq -r '[.items[] | "\(tojson | contains("whichrank.dev/")),\(.spec.unschedulable)"] | join(" ")')" "false,null false,true false,null"
