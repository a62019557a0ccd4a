# What the two containers need without the operator. Apply it in each namespace that uses them, with fence.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: whichrank-standalone
automountServiceAccountToken: false # only whichrank's containers get the token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: whichrank-standalone
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: whichrank-standalone
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: whichrank-standalone}
subjects: [{kind: ServiceAccount, name: whichrank-standalone}]
