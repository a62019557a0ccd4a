#!/usr/bin/env bash
# A two-pod Python job that prints nothing and hangs. Its line comes from the plugin's counters and the agent's stacks.
source tests/e2e/lib.sh
source tests/e2e/plugin.sh
need_cluster

# This machine's Python, with only the modules that the job imports.
root=$CLUSTER_STATE/python
python=$(realpath /usr/bin/python3)
mapfile -t files < <("$python" -SIc 'import ctypes, os, sys, encodings.utf_8
print(*filter(None, (getattr(m, "__file__", None) for m in list(sys.modules.values()))), sep="\n")')
files+=("$python" "/usr/lib/$(g++ -print-multiarch)/libdl.so.2")
for file in "${files[@]}" $({ ldd "${files[@]}" 2>/dev/null || true; } | grep -oP '(=> |^\t)\K/\S+' | sort -u); do
  install -D "$file" "$root$file"
done
install -D tests/support/silent_rank.py "$root/train.py"
cluster image localhost/python:test "$root" >"$root.tar"
cluster load "$root.tar"

# silent_job NAME PODS CULPRIT JQ-FILTER: with the /dev/shm that most GPU jobs have.
# shellcheck disable=SC2016 # for the kubelet
silent_job() {
  plain_job "$1" "$2" none '' 'trainer += {image: "localhost/python:test",
    command: ["'"$python"'", "-S", "/train.py", "$(INDEX)", "'"$2"'", "'"$3"'"]} |
    trainer.env += [{name: "INDEX", valueFrom: {fieldRef: {fieldPath: "metadata.annotations['"'batch.kubernetes.io/job-completion-index'"']"}}}] |
    trainer.volumeMounts += [{name: "shm", mountPath: "/dev/shm"}] | trainer.securityContext.readOnlyRootFilesystem = true |
    pod.terminationGracePeriodSeconds = 1 | pod.volumes += [{name: "shm", emptyDir: {medium: "Memory"}}] | '"$4"
}

use_tenant ranks
silent_job silent 2 1 .
eventually 120 "both pods run" has_pods 2 silent "$is_running"
first=$(pods_of silent 0) culprit=$(pods_of silent 1)
line=$(grep -n 'os.read' tests/support/silent_rank.py | cut -d: -f1)
named="Rank 1 .pod $culprit, node node-.. is in load_batch .train.py:$line., reading a pipe; 1 rank waits in ALLREDUCE #21"
eventually 60 "a waiting pod names the rank and its line" has_annotation "$first" diagnosis "^CollectiveStalled.*$named.*No alarm yet"
expect_equal "so far there is no Event" "$(count_events "$first")" 0
expect_equal "and no label" "$(count_pods silent "$has_verdict")" 0
k annotate pod "$first" whichrank.dev/stall-alarm-seconds=1 >/dev/null
eventually 60 "at the alarm, describe shows the stuck line" shows "Warning +CollectiveStalled .*$named" describe pod "$first"
expect_equal "though the job printed nothing" "$(k logs "$first" -c trainer)$(k logs "$culprit" -c trainer)" ""
eventually 20 "top shows the map" eval "plugin top job/silent | grep 'stuck .*rank 1: in load_batch'"
plugin_says "diagnose shows the grouped stacks" 1 "Stacks.*rank 1 .stuck.*rank 0 .waiting.: in all_reduce" diagnose job/silent

# Another tenant on the culprit's node, with the same user, asks for the culprit's process by each of its pids.
node=$(k get pod "$culprit" -o 'jsonpath={.spec.nodeName}')
agent=$(kubectl -n whichrank get pods -l app.kubernetes.io/component=agent --field-selector "spec.nodeName=$node" -o 'jsonpath={.items[0].status.podIP}')
pids=$(cluster exec "$node" sh -c 'grep -ls train.py /proc/[0-9]*/cmdline || true' | cut -d/ -f3)
query=$(jq -nc --arg pod "$culprit" '{pod: $pod, namespace: "ranks", ranks: [1, inputs | {pid: .}]}' <<<"$pids")
stacks_for() {
  cluster exec control curl --silent --fail --insecure --noproxy '*' --max-time 60 --data-binary "$query" "https://$agent:8443/v1/stacks" \
    --header "Authorization: Bearer $(k create token default --bound-object-kind Pod --bound-object-name "$1" --audience whichrank.dev)"
}
expect_match "a pod gets its own stacks" "$(stacks_for "$culprit")" load_batch
use_tenant neighbours
plain_job neighbour 1 none hang "on_node(\"$node\")"
eventually 120 "a neighbour runs" has_pods 1 neighbour "$is_running"
answer=$(stacks_for "$(pods_of neighbour)")
[[ $answer == *'"ranks"'* && $answer != *train.py* ]] || fail "the neighbour got: $answer"
echo "ok: and its neighbour gets none of them"
k delete job neighbour --wait=false >/dev/null
namespace=ranks clear_namespace
