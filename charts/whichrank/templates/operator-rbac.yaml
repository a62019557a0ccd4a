{{- $name := include "whichrank.name" . -}}
{{ include "whichrank.account" (list . "operator" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "whichrank.clusterMetadata" (list . "operator" "") }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, limitranges, resourcequotas]
    verbs: [list, watch]
  # Through its status a pod's labels and annotations can be changed, but nothing that it runs.
  - apiGroups: [""]
    resources: [pods/status, nodes/status]
    verbs: [patch]
  {{- if ne ((.Values.stalls).end | default "never") "never" }}
  # To set activeDeadlineSeconds, which ends a stalled pod and keeps its log.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  {{- if .Values.nodes.taint }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [whichrank.dev]
    resources: [diagnoses]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # These jobs' pods do not hold the UID that an Event on the job needs.
  - apiGroups: [trainer.kubeflow.org, kubeflow.org, leaderworkerset.x-k8s.io]
    resources: [trainjobs, mpijobs, leaderworkersets]
    verbs: [get]
  {{- if not .Values.certificates.certManager }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "whichrank.metadata" (list . "operator" "") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    {{- if .Values.certificates.certManager }}
    resourceNames: [{{ $name }}-tls]
    verbs: [get]
    {{- else }}
    resourceNames: [{{ $name }}-authority, {{ $name }}-tls, {{ $name }}-agent-tls]
    verbs: [get, patch]
    {{- end }}
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ $name }}, {{ $name }}-agent]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
