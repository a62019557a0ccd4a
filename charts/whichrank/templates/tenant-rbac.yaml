# Whoever may view a namespace may read its verdicts, and the evidence for them. Only the operator writes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "whichrank.clusterMetadata" (list . "operator" "-view") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [whichrank.dev]
    resources: [diagnoses, recordings]
    verbs: [get, list, watch]
