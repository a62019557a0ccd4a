# For the agent and the operator. GKE allows the system classes only in a namespace that has a quota for them.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "whichrank.clusterMetadata" (list . "operator" "") }}
description: No job pre-empts whichrank's pods, and they pre-empt no job.
value: 1000000000 # the most that Kubernetes allows
preemptionPolicy: Never
