# shellcheck shell=bash
# Shared by the tests on the cluster, which has two nodes with eight make-believe GPUs and a Soft-RoCE port each.
# fabric.sh adds a third.

set -euo pipefail
source tests/support/lib.sh

export CLUSTER_STATE=${CLUSTER_STATE:-/var/tmp/whichrank-e2e}
export PATIENCE=${PATIENCE:-3} # emulated nodes vary widely in speed
cluster() { tests/rigs/cluster "$@"; }
eval "$(cluster env)"

need_cluster() {
  need_root
  [[ -e $CLUSTER_STATE/ready ]] || skip "this test needs the test cluster, which needs micromamba"
  trap 'describe_trouble $?' EXIT
}

describe_trouble() {
  (($1 != 0)) || return 0
  kubectl get pods --all-namespaces -o wide
  k describe pods | tail -n 150
  k logs -l whichrank.dev/injected -c whichrank-sidecar --prefix --tail 10
  kubectl -n whichrank logs -l app.kubernetes.io/name=whichrank --prefix --tail 20
} >&2

# kubectl in the current test's namespace.
k() { kubectl --namespace "${namespace:-default}" "$@"; }

# use_namespace NAME [LABEL...]
use_namespace() {
  namespace=$1
  kubectl create namespace "$1" >/dev/null
  if (($# > 1)); then kubectl label namespace "$@" >/dev/null; fi
  until k get serviceaccount default &>/dev/null; do sleep 0.2; done
  k create configmap replay --from-file tests/e2e/replay >/dev/null
}

use_tenant() { use_namespace "$1" whichrank.dev/inject=enabled pod-security.kubernetes.io/enforce=restricted; }

clear_namespace() { k delete jobs,pods --all --grace-period 1 --cascade=foreground >/dev/null; }

# add_recording NAME: one of tests/recordings/jobs, as a ConfigMap.
add_recording() { k create configmap "$1" --from-file "tests/recordings/jobs/$1/input" >/dev/null; }

# job_from MANIFEST NAME PODS RECORDING COMMAND [JQ-FILTER]: the manifest's Job, with a shell command as its trainer.
job_from() {
  kubectl create --dry-run=client -o json -f "$1" |
    jq --arg name "$2" --argjson pods "$3" --arg recording "$4" --arg command "$5" '
      def pod: .spec.template.spec;
      def trainer: pod.containers[0];
      def on_node($node): pod.nodeSelector["kubernetes.io/hostname"] = $node;
      def setting($name; $value): (trainer, pod.initContainers[0]? // empty).env += [{name: $name, value: $value}];
      def keep_failed_pods: del(.spec.podFailurePolicy, .spec.backoffLimit) | .spec.backoffLimitPerIndex = 0;
      def one_hostname: pod.hostname = "trainer" | .spec.completionMode = "NonIndexed" | del(.spec.podFailurePolicy) |
        .spec.template.metadata.annotations["whichrank.dev/workload"] = "gang" |
        .spec.backoffLimit = 9 | pod.restartPolicy = "OnFailure" |
        pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution =
          [{topologyKey: "kubernetes.io/hostname", labelSelector: {matchLabels: {"job-name": $name}}}];
      .metadata = {name: $name} | .spec.completions = $pods | .spec.parallelism = $pods |
      trainer += {image: "localhost/busybox:test", command: ["sh", "-c", "trap \"exit 143\" TERM; . /replay/replay; \($command)"]} |
      trainer.volumeMounts += [{name: "replay", mountPath: "/replay"}, {name: "recording", mountPath: "/recording"}] |
      pod.volumes += [{name: "replay", configMap: {name: "replay"}},
                      {name: "recording", configMap: {name: $recording, optional: true}}] | '"${6:-.}" |
    k create -f - >/dev/null
}

# The Job of the examples, which knows nothing of whichrank.
plain_job() { job_from manifests/examples/job.yaml "$@"; }

# pods_of JOB [INDEX]: their names, oldest first.
pods_of() {
  k get pods -l "job-name=$1${2:+,batch.kubernetes.io/job-completion-index=$2}" -o json |
    jq -r '.items | sort_by(.metadata.creationTimestamp, .metadata.uid)[].metadata.name'
}

# count_pods JOB JQ-CONDITION, and has_pods COUNT JOB JQ-CONDITION
count_pods() { k get pods -l "job-name=$1" -o json | jq "[.items[] | select($2)] | length"; }
has_pods() { [[ $(count_pods "$2" "$3") == "$1" ]]; }
# shellcheck disable=SC2034 # for the tests
readonly is_running='.status.containerStatuses[0].state.running' has_verdict='.metadata.labels["whichrank.dev/reason"]'
blocked_with() { echo "(.status.initContainerStatuses[0] | .state.terminated // .lastState.terminated).exitCode == $1"; }

job_is() { [[ $(k get job "$1" -o "jsonpath={.status.conditions[?(@.type=='$2')].status}") == True ]]; }
annotation() { k get pod "$1" -o json | jq -r --arg key "whichrank.dev/$2" '.metadata.annotations[$key] // ""' | tr '\n' ' '; }
has_annotation() { [[ $(annotation "$1" "$2") =~ $3 ]]; }
describe_briefly() { k describe pod "$1" | sed -n '/^Name:/p; /^Annotations:/,/^Status:/p; /^Events:/,$p' | grep -v ' Normal '; }
count_events() { k get events --field-selector "source=whichrank,involvedObject.name=$1" -o name | wc -l; }
has_events() { (($(count_events "$1") > 0)); }

# shows PATTERN KUBECTL_ARG...: for `eventually`, since the operator's writes of one verdict land in any order.
shows() {
  local said
  said=$(k "${@:2}")
  echo "$said"
  [[ $said =~ $1 ]]
}

# Lets the job's pods, which wait in `await`, go on together.
release() {
  local pod waits=()
  for pod in $(pods_of "$1"); do
    k exec "$pod" -c trainer -- sh -c ': >/tmp/go' &
    waits+=("$!")
  done
  wait "${waits[@]}" || true # a pod may end before its exec does
}

set_port() {
  cluster exec "$1" ip link set eth1 "$2"
  eventually 30 "$1's RDMA port is $2" \
    cluster exec "$1" grep -q "$([[ $2 == up ]] && echo ACTIVE || echo DOWN)" /sys/class/infiniband/rxe0/ports/1/state
}

equip() {
  kubectl patch node "$1" --subresource status --type merge \
    --patch '{"status": {"capacity": {"nvidia.com/gpu": "8"}, "allocatable": {"nvidia.com/gpu": "8"}}}'
  cluster exec "$1" rdma link add rxe0 type rxe netdev eth1
  set_port "$1" up
}

# Two pods of a gang with one hostname, the second started once the first runs.
start_twins() {
  job_from "$1" twins 2 none await 'one_hostname | .spec.parallelism = 1'
  eventually 120 "the first twin runs" has_pods 1 twins "$is_running"
  k patch job twins --patch '{"spec": {"parallelism": 2}}' >/dev/null
}

chart() { helm --namespace whichrank "$1" whichrank charts/whichrank "${@:2}" >/dev/null; }

# save_account NAME: a service account of the chart's namespace, in a folder for WHICHRANK_SERVICE_ACCOUNT.
save_account() {
  install -D "$CLUSTER_STATE/pki/ca.crt" "$CLUSTER_STATE/$1/ca.crt"
  kubectl -n whichrank create token "$1" >"$CLUSTER_STATE/$1/token"
}

# For an operator that runs beside the API server, with the chart's settings, in
# settings.json, and its rights.
install_without_nodes() {
  chart install --create-namespace
  kubectl -n whichrank patch service whichrank --type merge >/dev/null \
    --patch '{"spec": {"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null}}'
  kubectl -n whichrank get deployment whichrank -o json |
    jq -r '.spec.template.metadata.annotations["whichrank.dev/settings"]' >"$CLUSTER_STATE/settings.json"
  save_account whichrank
}

# leader_pod FIELD: of the operator's replica that holds the Lease.
leader_pod() {
  local holder
  holder=$(kubectl -n whichrank get lease whichrank -o 'jsonpath={.spec.holderIdentity}')
  kubectl -n whichrank get pods -o json |
    jq -er --arg holder "$holder" '.items[] | select("https://\(.status.podIP):8443" == $holder) | '"$1"
}
