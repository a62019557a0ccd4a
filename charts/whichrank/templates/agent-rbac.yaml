{{ include "whichrank.account" (list . "agent" "-agent") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "whichrank.clusterMetadata" (list . "agent" "-agent") }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "whichrank.metadata" (list . "agent" "-agent") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "whichrank.name" . }}-agent-tls]
    verbs: [get]
