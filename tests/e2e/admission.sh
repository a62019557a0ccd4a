#!/usr/bin/env bash
# The real API server judges pods alike with and without injection. There is no node: the operator, and then a
# sidecar, run beside the API server, and reach it and each other over IPv6.
export CLUSTER_STATE=${CLUSTER_STATE:-/var/tmp/whichrank-e2e}-admission
source tests/e2e/lib.sh
need_root
[[ -e ${CLUSTER_TOOLS:-/var/cache/whichrank-cluster}/installed ]] || skip "the test cluster needs micromamba to be installed"

finish() {
  (($1 == 0)) || tail -n 20 "$CLUSTER_STATE"/log/whichrank-*.log >&2 || true
  jobs -p | xargs -r kill 2>/dev/null || true
  cluster down
}
cluster down 2>/dev/null
trap 'finish $?' EXIT
cluster up 0
# getaddrinfo gives no IPv6 address to a machine that has only ::1.
cluster exec control ip address add fd00:200::1/128 dev lo
install_without_nodes
settings=$CLUSTER_STATE/settings.json
beside=(tests/rigs/cluster exec control env KUBERNETES_SERVICE_HOST=::1 KUBERNETES_SERVICE_PORT=6443)

# refusal JQ-FILTER: what the operator says to settings that Helm's schema did not check.
refusal() {
  jq "$1" "$settings" >"$settings.bad"
  "$BIN/whichrank-operator" --settings "$settings.bad" 2>&1 || echo "exit $?"
}
expect_match "a misspelt threshold stops the operator" \
  "$(refusal '.preflight.checks["gpu-health"].expected_gpu = 8')" "expected_gpu'.*exit 2"
expect_match "so does memory in thousandths of a byte" \
  "$(refusal '.sidecar.resources.memory = "128m"')" 'sidecar.resources.memory.*exit 2'
expect_match "and 200 CPUs" "$(refusal '.sidecar.resources.cpu = 200')" 'sidecar.resources.cpu.*exit 2'
expect_match "and a limit that every node would have to reserve" \
  "$(refusal '.resources.agent = {limits: {cpu: 50}}')" 'agent.resources.limits.cpu.*exit 2'
for values in agent.resources.requests=null,agent.resources.limits.cpu=50 operator.replicas=2000; do
  expect_match "Helm refuses $values" "$(chart upgrade --dry-run --set $values 2>&1 || true)" "schema.*(limits.cpu|replicas)"
done
expect_match "Helm refuses 200 CPUs first" \
  "$(chart upgrade --reuse-values --values tests/e2e/manifests/values-forgotten-m.yaml 2>&1 || true)" 'sidecar.resources.cpu'

"${beside[@]}" WHICHRANK_SERVICE_ACCOUNT="$CLUSTER_STATE/whichrank" WHICHRANK_POD_IP=fd00:200::1 \
  "$BIN/whichrank-operator" --settings "$settings" &>"$CLUSTER_STATE/log/whichrank-operator.log" &
eventually 60 "the operator leads, over IPv6" shows '^https://\[fd00:200::1\]:8443$' \
  -n whichrank get lease whichrank -o 'jsonpath={.spec.holderIdentity}'

# admitted MANIFEST: prints its pod, created in a namespace of its own after the manifest's other objects.
admitted() {
  local objects
  objects=$(kubectl create --dry-run=client -o json -f "tests/e2e/manifests/$1.yaml" | jq 'del(.metadata.namespace)')
  jq 'select(.kind != "Pod")' <<<"$objects" | k create -f - >/dev/null
  eventually 30 "quotas are in force" eval "k get quota -o json | jq -e 'all(.items[]; .status.used)'" >/dev/null
  jq 'select(.kind == "Pod")' <<<"$objects" | k create -f - -o json
}
containers() { jq -r '[.spec.initContainers[]?.name | ltrimstr("whichrank-")] | join(" ")'; }

use_namespace first whichrank.dev/inject=enabled
eventually 60 "the webhook answers" \
  shows whichrank-sidecar create --dry-run=server -o yaml -f tests/e2e/manifests/privileged-no-rdma.yaml

use_namespace gpu-maximum whichrank.dev/inject=enabled
pod=$(admitted limitrange-gpu-max)
expect_equal "under a LimitRange's GPU maximum both containers are injected" "$(containers <<<"$pod")" "preflight sidecar"
expect_equal "and the sidecar has no GPU" "$(jq -r '.spec.initContainers[1].resources.limits["nvidia.com/gpu"]' <<<"$pod")" 0

use_namespace pod-level whichrank.dev/inject=enabled
expect_equal "a pod with pod-level resources is admitted" "$(admitted pod-level-resources | containers)" "preflight sidecar"

use_namespace exact whichrank.dev/inject=enabled
expect_equal "a pod that exactly fits its quota is admitted" "$(admitted exact-quota | containers)" preflight
expect_match "and says why it has no sidecar" "$(annotation fits note)" 'sidecar was left out.*quota team'
expect_match "as does doctor" "$("$BIN/whichrank" doctor -n exact --canary-seconds 0 || true)" 'warn +left-out .*exact/fits'

use_namespace policed whichrank.dev/inject=enabled
policy=tests/e2e/manifests/admission-policy.yaml
kubectl create --dry-run=client -o json -f $policy | jq 'select(.kind != "Pod")' | kubectl create -f - >/dev/null
is_refused() { [[ $(k run bare --image none --dry-run=server 2>&1 || true) == *"$1"* ]]; }
eventually 30 "a policy refuses a pod that requests no memory" is_refused 'must request memory'
expect_equal "a pod that it accepts is accepted with both containers" \
  "$(kubectl create --dry-run=client -o json -f $policy | jq 'select(.kind == "Pod")' | k create -f - -o json | containers)" \
  "preflight sidecar"
doctor() { "$BIN/whichrank" doctor -n policed --canary-seconds 0 || true; }
expect_match "as doctor's are" "$(doctor)" 'pass +admission +8 of 9'
# No pod's own containers show which registries a policy allows.
kubectl patch validatingadmissionpolicy require-requests --type json >/dev/null --patch '[{"op": "replace", "path": "/spec/validations",
  "value": [{"expression": "object.spec.?initContainers.orValue([]).all(c, !c.image.startsWith(\"localhost/\"))", "message": "not from there"}]}]'
eventually 30 "doctor finds a policy that refuses our image" eval "doctor | grep -E 'warn +admission .*not from there'"

# demand CEL: makes that the policy's only rule.
demand() {
  kubectl patch validatingadmissionpolicy require-requests --type merge >/dev/null \
    --patch "$(jq -n --arg rule "$1" '{spec: {validations: [{expression: $rule, message: "against the rule"}]}}')"
}
demand "(object.spec.containers + object.spec.?initContainers.orValue([])).map(c,
  int(c.resources.?limits['nvidia.com/gpu'].orValue('0'))).sum() <= 2"
eventually 30 "and one on the sum of a pod's GPUs" eval "doctor | grep -E 'warn +admission .*2 GPUs.*against the rule'"
demand "'team' in object.metadata.labels"
eventually 30 "a policy demands a label" is_refused 'against the rule'
expect_match "which does not blind doctor" "$(doctor)" 'pass +injection .*pass +admission +9 of 9'
k run owned --image none --labels team=vision >/dev/null
demand "object.metadata.?labels.team.orValue('').startsWith('vis')"
is_owner_refused() { ! k run other --image none --labels team=other --dry-run=server &>/dev/null; }
eventually 30 "a policy demands a label's value" is_owner_refused
expect_match "which doctor takes from the namespace's pods" "$(doctor)" 'pass +injection .*pass +admission'

as_operator() { kubectl --as system:serviceaccount:whichrank:whichrank run mine --image none "$@" 2>&1 || true; }
for where in first kube-system whichrank; do
  expect_match "the operator can create no pod in $where" "$(as_operator -n $where)" 'only as a dry run'
done
expect_match "though it can submit one as a dry run" "$(as_operator -n first --dry-run=server)" 'created \(server dry run'

python3 tests/e2e/differential.py "$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')" "$CLUSTER_STATE/pki" "${SEED:-1}"

namespace=first
k create -f tests/e2e/manifests/privileged-no-rdma.yaml >/dev/null
k create token default --bound-object-kind Pod --bound-object-name lone --audience whichrank.dev >"$CLUSTER_STATE/lone.token"
k patch pod lone --subresource status --type merge --patch '{"status": {"phase": "Running"}}' >/dev/null
"${beside[@]}" WHICHRANK_POD_NAMESPACE=first WHICHRANK_POD_NAME=lone WHICHRANK_TOKEN_FILE="$CLUSTER_STATE/lone.token" \
  WHICHRANK_OPERATOR='whichrank.whichrank.svc@[fd00:200::1]:8443' WHICHRANK_CA="$(annotation lone ca | sed 's/ $//')" \
  "$BIN/whichrank-sidecar" --injected --log tests/recordings/jobs/stall/input/trainer-0.log --metrics-address off \
  --ras-address off &>"$CLUSTER_STATE/log/whichrank-sidecar.log" &
eventually 60 "a sidecar reports to the operator over IPv6" has_annotation lone diagnosis '^CollectiveTimeout'
