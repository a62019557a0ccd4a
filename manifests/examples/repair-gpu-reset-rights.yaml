# For repair-gpu-reset.yaml, whose Job changes its node's labels. The namespace is the chart's.
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpu-reset, namespace: whichrank}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: whichrank-gpu-reset}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: whichrank-gpu-reset}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: whichrank-gpu-reset}
subjects: [{kind: ServiceAccount, name: gpu-reset, namespace: whichrank}]
