#!/usr/bin/env bash
# Whatever happens to whichrank, pods start and finish, and a verdict comes once.
source tests/e2e/lib.sh
need_cluster
use_tenant resilience
add_recording stall

ours() { kubectl --namespace whichrank "$@"; }
operators=(-l app.kubernetes.io/component=operator)
restarts() { ours get pods -o json | jq '[.items[].status.containerStatuses[0].restartCount] | add'; }
relists() { ours logs "${operators[@]}" --tail -1 | grep -c 'pods: the watch fell too far behind' || true; }
served_serial() {
  cluster exec control openssl s_client -connect "$(leader_pod .status.podIP):9443" </dev/null 2>/dev/null | openssl x509 -noout -serial
}

# A server that has restarted no longer has the version from which a watch would go on, and answers 410 Gone.
before=$(relists)
restarted=$(restarts) # repair.sh has killed a replica
cluster api-server stop
cluster api-server start
eventually 90 "the operator lists again after 410 Gone" eval "((\$(relists) > $before))"
eventually 240 "the certificate has been replaced" eval \
  "[[ \$(served_serial) == serial=* && \$(served_serial) != '$(openssl x509 -noout -serial -in "$CLUSTER_STATE/first.crt")' ]]"
expect_equal "all without a restart" "$(restarts)" "$restarted"

# The victims end at once, while the leader is dead and the other replica has yet to take over.
# shellcheck disable=SC2016 # for the pod's shell
plain_job stall 4 stall 'train; await; go_wrong; dump; [ $index = 2 ] && hang; exit 134' \
  'keep_failed_pods | .spec.template.metadata.annotations["whichrank.dev/evidence"] = "enabled"'
eventually 240 "four injected pods train" has_pods 4 stall "$is_running and .spec.initContainers"
node=$(leader_pod .spec.nodeName)
container=$(leader_pod '.status.containerStatuses[0].containerID | sub(".*//"; "")')
release stall
cluster exec "$node" ctr --namespace k8s.io tasks kill --signal KILL "$container"
eventually 180 "the verdict reaches all four after the leader is killed" \
  has_pods 4 stall ".metadata.annotations[\"whichrank.dev/diagnosis\"] // \"\" | contains(\"$(pods_of stall 2)\")"
eventually 60 "the leader was killed" eval "((\$(restarts) == $restarted + 1))"
eventually 60 "the victims have ended" has_pods 3 stall '.status.phase == "Failed"'
for object in stall $(pods_of stall); do eventually 30 "$object has an Event" has_events "$object"; done
expect_equal "there is one Diagnosis" "$(k get diagnoses -o name | wc -l)" 1
for object in stall $(pods_of stall); do expect_equal "$object has one Event" "$(count_events "$object")" 1; done
clear_namespace

# Injected pods that wait to be scheduled, so that they start only when the part has gone.
for job in no-agent no-operator no-chart; do
  plain_job "$job" 1 stall train 'pod.schedulingGates = [{name: "test"}]'
  eventually 30 "$job is injected" has_pods 1 "$job" .spec.initContainers
done
runs_through() {
  k patch pod "$(pods_of "$1")" --type json --patch '[{"op": "remove", "path": "/spec/schedulingGates"}]' >/dev/null
  eventually 120 "$1 starts and finishes" job_is "$1" Complete
}
is_gone() { ours get pods -l "app.kubernetes.io/$1" -o json | jq -e '.items == []'; }

ours patch daemonset whichrank-agent --patch '{"spec": {"template": {"spec": {"nodeSelector": {"runs": "nowhere"}}}}}' >/dev/null
eventually 90 "the agent is down" is_gone component=agent
runs_through no-agent

ours scale deployment whichrank --replicas 0 >/dev/null
eventually 90 "the operator is down" is_gone component=operator
plain_job not-injected 1 stall train
runs_through no-operator
eventually 120 "so does a pod that is created meanwhile" job_is not-injected Complete
expect_match "a pod that never reported says so" "$(annotation "$(pods_of no-operator)" preflight)" 'No report yet'

kubectl taint node node-2 whichrank.dev/node-fault=rdma-ports:NoSchedule >/dev/null # as if it were quarantined now
helm --namespace whichrank uninstall whichrank --wait >/dev/null
runs_through no-chart
expect_equal "uninstalling keeps the verdicts" "$(k get diagnoses -o name | wc -l)" 1
expect_equal "and no Secret but the one that the administrator made" "$(ours get secrets -o name)" secret/chat
expect_equal "and nothing on any node" "$(kubectl get nodes -o json | jq 'tojson | contains("whichrank.dev/")')" false
expect_equal "or of its repairs" "$(ours get jobs -o json | jq '.items | length')" 0
