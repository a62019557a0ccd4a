{{- $name := include "whichrank.name" . -}}
{{ include "whichrank.account" (list . "operator" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "whichrank.clusterMetadata" (list . "operator" "") }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, limitranges, resourcequotas]
    verbs: [list, watch]
  # To count the GPUs that DRA has given a pod.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [list, watch]
  # To know where an admission policy may judge the injected containers.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings, validatingwebhookconfigurations]
    verbs: [list, watch]
  {{- if include "whichrank.dryRunsPods" . }}
  # To ask whether a policy accepts an injected pod. dry-run-guard.yaml refuses all but dry runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  # Through its status a pod's labels and annotations can be changed, but nothing that it runs.
  - apiGroups: [""]
    resources: [pods/status, nodes/status]
    verbs: [patch]
  {{- if or (ne ((.Values.stalls).end | default "never") "never") (has "end" ((.Values.teams).onStall | default list)) }}
  # To set activeDeadlineSeconds, which ends a stalled pod and keeps its log.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  {{- /* After tainting is switched off, the right stays for as long as there is a taint to remove. */}}
  {{- $taints := .Values.nodes.taint }}
  {{- if and (not $taints) .Release.IsUpgrade }}
  {{- range (lookup "v1" "Node" "" "").items }}{{ range .spec.taints }}
  {{- $taints = or $taints (eq .key "whichrank.dev/node-fault") }}
  {{- end }}{{ end }}
  {{- end }}
  {{- if $taints }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- if .Values.nodes.drain }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  {{- with .Values.nodes.remediationTemplate }}
  - apiGroups: [{{ splitList "/" .apiVersion | first | quote }}]
    resources: [{{ print (lower .kind) "s" | quote }}]
    resourceNames: [{{ quote .name }}]
    verbs: [get]
  - apiGroups: [{{ splitList "/" .apiVersion | first | quote }}]
    resources: [{{ print (trimSuffix "Template" .kind | lower) "s" | quote }}]
    verbs: [get, create, delete]
  {{- end }}
  # Only an Event tells of a pod that a quota or a policy refused, or of who stopped a job.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create, patch]
  - apiGroups: [whichrank.dev]
    resources: [diagnoses]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [whichrank.dev]
    resources: [recordings]
    verbs: [create, patch]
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
  {{- if or .Values.nodes.drain .Values.nodes.checkIdleHours }}
  # To check a node. The pod is privileged.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [podtemplates]
    resourceNames: [{{ $name }}-check]
    verbs: [get]
  {{- end }}
  {{- if .Values.nodes.repairJob }}
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create]
  {{- end }}
