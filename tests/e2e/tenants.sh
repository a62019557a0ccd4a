#!/usr/bin/env bash
# One tenant can neither read another's output nor forge its diagnosis.
source tests/e2e/lib.sh
need_cluster

same_job='on_node("node-1") | .spec.template.metadata.labels["whichrank.dev/job"] = "llm"'
for tenant in alpha beta; do
  use_tenant "$tenant"
  plain_job llm 1 none "echo output-of-$tenant; hang" "$same_job"
done
for namespace in alpha beta; do eventually 120 "$namespace's pod runs" has_pods 1 llm "$is_running"; done
victim=$(namespace=alpha pods_of llm)
victim_folder=alpha_${victim}_$(kubectl -n alpha get pod "$victim" -o 'jsonpath={.metadata.uid}')
own=$(pods_of llm)
bound=(create token default --bound-object-kind Pod --bound-object-name "$own")
token=$(k "${bound[@]}" --audience whichrank.dev)

agent_on() {
  kubectl -n whichrank get pods -l app.kubernetes.io/component=agent --field-selector "spec.nodeName=$1" -o 'jsonpath={.items[0].status.podIP}'
}
agent=https://$(agent_on node-1):8443
operator=https://$(leader_pod .status.podIP):8443

# post URL BODY [CURL-FLAG...]: prints the answer, then its status.
post() {
  cluster exec control curl --silent --insecure --noproxy '*' --max-time 30 --write-out ' status=%{http_code}' \
    --header "Authorization: Bearer $token" --header Expect: --data-binary "$2" "${@:3}" "$1" || true
}

answer=$(post "$agent/v1/output" '{}')
expect_match "a pod reads its own output" "$answer" output-of-beta
for request in "{\"containers\": [\"../$victim_folder/trainer\"]}" "{\"cursor\": {\"../$victim_folder/trainer\": {}}}" \
  "{\"pod\": \"$victim\", \"namespace\": \"alpha\"}"; do
  answer+=$(post "$agent/v1/output" "$request")
done
cluster exec node-1 sh -c "cd /var/log/pods/beta_${own}_* && ln -s ../$victim_folder/trainer linked && mkdir files && ln -s /var/log/pods/$victim_folder/trainer/0.log files/0.log"
answer+=$(post "$agent/v1/output" '{"containers": ["linked", "files"]}')$(post "$agent/v1/output" '{}')
cluster exec node-1 grep -q output-of-alpha "/var/log/pods/$victim_folder/trainer/0.log" || fail "there was nothing to steal"
[[ $answer != *output-of-alpha* ]] || fail "beta read alpha's output: $answer"
echo "ok: no name or link reaches another pod's"
expect_match "another node's agent refuses it" "$(post "https://$(agent_on node-2):8443/v1/output" '{}')" status=403

for url in "$agent/v1/output" "$operator/v1/"{peers,preflight,digest,node}; do
  expect_match "${url##*/} needs a token" "$(token='' post "$url" '{}')" status=401
done
expect_match "the API server's own audience will not do" "$(token=$(k "${bound[@]}") post "$operator/v1/peers" '{}')" status=401
expect_match "a tenant cannot speak for a node" "$(post "$operator/v1/node" '{}')" status=403
answer=$(post "$operator/v1/peers" '{}')
[[ $answer == *status=200 && $answer != *"$victim"* ]] || fail "a label reached across namespaces: $answer"

# A real sidecar's digest of a real failure, sent with beta's token under the name of alpha's pod.
echo "$token" >"$CLUSTER_STATE/beta.token"
cluster exec control env WHICHRANK_POD_NAMESPACE=alpha WHICHRANK_POD_NAME="$victim" WHICHRANK_TOKEN_FILE="$CLUSTER_STATE/beta.token" \
  WHICHRANK_OPERATOR="whichrank.whichrank.svc@${operator#https://}" \
  WHICHRANK_CA="$(kubectl -n whichrank get secret whichrank-tls -o 'jsonpath={.data.ca\.crt}' | base64 -d)" \
  timeout 8 "$BIN/whichrank-sidecar" --log tests/recordings/jobs/stall/input/trainer-0.log --metrics-address off --ras-address off --linger 12 >/dev/null || true
eventually 60 "a forged digest lands on the forger" eval "[[ \$(k get diagnoses -o name) ]]"
expect_equal "and not on its target" "$(kubectl -n alpha get diagnoses -o name)$(namespace=alpha annotation "$victim" diagnosis)" " "

post "$operator/v1/preflight" '{"schema": 1, "checks": [{"id": "gpu-ipc", "status": "fail", "summary": "forged"}]}' >/dev/null
eventually 30 "a tenant's word marks the node" eval "kubectl get node node-1 -o yaml | grep -q ReportedByPod"
expect_equal "but does not taint it" "$(kubectl get node node-1 -o 'jsonpath={.spec.taints}')" ""
post "$operator/v1/preflight" '{"schema": 1, "checks": [{"id": "gpu-ipc", "status": "pass"}]}' >/dev/null

k create rolebinding tenant --clusterrole admin --user tenant >/dev/null
can() { kubectl auth can-i --as tenant "$@" || true; }
expect_equal "a tenant reads its own diagnoses" "$(can -n beta list diagnoses)" yes
expect_equal "but writes none, and reads no other's" "$(can -n beta create diagnoses) $(can -n beta patch diagnoses) $(can -n alpha list diagnoses)" "no no no"

expect_match "a large body is refused" "$(post "$operator/v1/digest" x --header 'Content-Length: 99999999')" status=413
expect_match "so is deep nesting" "$(post "$operator/v1/digest" "$(printf '[%.0s' {1..5000})")" 'nested.*status=400'
expect_match "and a flood" "$(post "$operator/v1/peers?[1-80]" '{}')" status=429

for namespace in alpha beta; do clear_namespace; done
