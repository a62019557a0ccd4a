#!/usr/bin/env bash
source tests/e2e/lib.sh
source tests/e2e/plugin.sh
need_cluster

expect_match "the schema refuses a misspelt value" "$(chart template --set preflight.mode=enforcing 2>&1 || true)" mode
kubectl create namespace whichrank >/dev/null
kubectl -n whichrank create secret generic chat --from-literal url=http://10.200.0.1:9099/hook >/dev/null
chart install --values tests/e2e/values.yaml --set notify.secretName=chat --wait --timeout 5m
eventually 60 "a replica leads" leader_pod .metadata.name
kubectl -n whichrank get secret whichrank-tls -o 'jsonpath={.data.tls\.crt}' | base64 -d >"$CLUSTER_STATE/first.crt"

# injects NAMESPACE [KUBECTL-RUN-FLAG...]: prints the init containers of a pod that is only admitted.
injects() {
  kubectl -n "$1" run probe --image none --dry-run=server -o 'jsonpath={.spec.initContainers[*].name}' --override-type strategic \
    --overrides '{"spec": {"containers": [{"name": "probe", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}}' "${@:2}"
}
both='whichrank-preflight whichrank-sidecar'
use_namespace opted-in whichrank.dev/inject=enabled
eventually 60 "the webhook answers" eval "[[ \$(injects opted-in) ]]"
expect_equal "a namespace opts in" "$(injects opted-in)" "$both"
expect_equal "a pod opts out" "$(injects opted-in --labels whichrank.dev/inject=disabled)" ""
expect_equal "others are left alone" "$(injects default)" ""
expect_equal "a pod opts in" "$(injects default --labels whichrank.dev/inject=enabled)" "$both"
eventually 60 "doctor finds nothing broken" plugin doctor --canary-seconds 0
plugin_says "doctor passes every check, its canary's too" 0 $'^(pass [^\n]*\n)+\nThe installation works' doctor

for shape in tests/lib/jobs/shapes/*.yaml; do
  expect_match "the API server accepts an injected ${shape##*/}" \
    "$({ printf 'apiVersion: v1\nkind: Pod\n' && cat "$shape"; } |
      k create -f - --dry-run=server -o 'jsonpath={.spec.initContainers[*].name}')" "$both"
done

k create -f - >/dev/null <<END
{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, min: {cpu: 500m, memory: 256Mi},
  default: {cpu: "1", memory: 512Mi}, maxLimitRequestRatio: {cpu: "1"}}]}}
END
k create quota quota --hard requests.cpu=2,limits.cpu=2,requests.memory=1Gi,limits.memory=1Gi,requests.nvidia.com/gpu=1 >/dev/null
eventually 30 "the quota is in force" eval "[[ \$(k get quota quota -o 'jsonpath={.status.used}') ]]"
eventually 10 "a pod fits a LimitRange and a quota of one GPU" eval "[[ \$(injects opted-in) == '$both' ]]"
