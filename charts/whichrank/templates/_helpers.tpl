{{- define "whichrank.name" -}}
{{- (contains "whichrank" .Release.Name | ternary .Release.Name (print .Release.Name "-whichrank")) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "whichrank.operatorUser" -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "whichrank.name" . }}
{{- end }}

{{/* Not empty unless operator.dryRunPods is false. With --reuse-values it may be missing. */}}
{{- define "whichrank.dryRunsPods" -}}
{{- if ne (toString .Values.operator.dryRunPods) "false" }}true{{ end }}
{{- end }}

{{- define "whichrank.image" -}}
{{- /* A tag of digits is read as a number, which would be printed with an exponent. */ -}}
{{ .Values.image.repository }}:{{ kindIs "float64" .Values.image.tag | ternary (int64 .Values.image.tag) .Values.image.tag }}
{{- end }}

{{/* Both take (list $ COMPONENT). */}}
{{- define "whichrank.selector" -}}
app.kubernetes.io/name: whichrank
app.kubernetes.io/instance: {{ (index . 0).Release.Name }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "whichrank.labels" -}}
{{ include "whichrank.selector" . }}
app.kubernetes.io/version: {{ (index . 0).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (index . 0).Release.Service }}
{{- end }}

{{/* Takes (list $ COMPONENT SUFFIX). */}}
{{- define "whichrank.metadata" -}}
metadata:
  name: {{ include "whichrank.name" (index . 0) }}{{ index . 2 }}
  namespace: {{ (index . 0).Release.Namespace }}
  labels:
    {{- include "whichrank.labels" . | nindent 4 }}
{{- end }}

{{- define "whichrank.clusterMetadata" -}}
metadata:
  name: {{ include "whichrank.name" (index . 0) }}{{ index . 2 }}
  labels:
    {{- include "whichrank.labels" . | nindent 4 }}
{{- end }}

{{/* A service account, bound to the Role and ClusterRole of its name. Takes (list $ COMPONENT SUFFIX). */}}
{{- define "whichrank.account" -}}
{{- $root := index . 0 }}
{{- $name := print (include "whichrank.name" $root) (index . 2) -}}
apiVersion: v1
kind: ServiceAccount
{{ include "whichrank.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "whichrank.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "whichrank.clusterMetadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace }}}]
{{- end }}

{{/* Takes (list $ VALUES), where VALUES is .Values.operator or .Values.agent. */}}
{{- define "whichrank.placement" -}}
{{- $values := index . 1 -}}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $values.nodeSelector | toJson }}
tolerations: {{ toJson $values.tolerations }}
{{- /* The clean-up Job runs after the chart's own class has been deleted. */}}
{{- $isCleanUp := hasSuffix "/clean-up.yaml" (index . 0).Template.Name }}
{{- with $values.priorityClassName | default ($isCleanUp | ternary "" (include "whichrank.name" (index . 0))) }}
priorityClassName: {{ . }}
{{- end }}
{{- with (index . 0).Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "whichrank.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "whichrank.probes" -}}
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 30
  timeoutSeconds: 10
{{- end }}

{{/* Not empty if addEvidenceSettings is true in values that --reuse-values has carried over from 0.1.0, where true was the default. */}}
{{- define "whichrank.hasOldEvidenceDefault" -}}
{{- if and .Values.sidecar.addEvidenceSettings (not .Values.defaultsVersion) }}true{{ end }}
{{- end }}

{{/* With --reuse-values, a section that is newer than the release has no defaults, so templates must do without it. */}}
{{- define "whichrank.settings" -}}
{{- $settings := pick .Values "preflight" "sidecar" "stalls" "teams" "rules" "nodes" "certificates" }}
{{- $_ := set $settings "operator" (pick .Values.operator "diagnosisHours" "writesPerSecond") }}
{{- if include "whichrank.hasOldEvidenceDefault" . }}
{{- $_ = set $settings "sidecar" (omit .Values.sidecar "addEvidenceSettings") }}
{{- end }}
{{- $_ = set $settings "resources" (dict "agent" .Values.agent.resources "operator" .Values.operator.resources) }}
{{- with (.Values.notify).destinations }}
{{- if not $.Values.notify.secretName }}{{ fail "notify.destinations needs notify.secretName" }}{{ end }}
{{- $_ = set $settings "destinations" . }}
{{- end }}
{{- $_ = set $settings "name" (include "whichrank.name" .) }}
{{- $_ = set $settings "namespace" .Release.Namespace }}
{{- $_ = set $settings "image" (include "whichrank.image" .) }}
{{- $_ = set $settings "pull" (pick .Values.image "pullSecrets" "tenantsCanPull") }}
{{- with .Values.image.rocmTag }}
{{- $_ = set $settings "rocmImage" (print $.Values.image.repository ":" .) }}
{{- end }}
{{- toJson $settings }}
{{- end }}
