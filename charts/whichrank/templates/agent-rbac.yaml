{{ include "whichrank.account" (list . "agent" "-agent") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "whichrank.clusterMetadata" (list . "agent" "-agent") }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # To find the pods of its node that have no sidecar, or that wait for the NCCL plugin.
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "whichrank.metadata" (list . "agent" "-agent") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "whichrank.name" . }}-agent-tls]
    verbs: [get]
