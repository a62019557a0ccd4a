{{- /* After `helm uninstall`, when no operator is left to write them again, this removes our taints and conditions. */ -}}
{{- $name := print (include "whichrank.name" .) "-clean-up" }}
{{- $hook := "annotations: {helm.sh/hook: post-delete, helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded,hook-failed'}" }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) }}
apiVersion: v1
kind: ServiceAccount
{{ include "whichrank.metadata" (list . "clean-up" "-clean-up") }}
  {{ $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "whichrank.clusterMetadata" (list . "clean-up" "-clean-up") }}
  {{ $hook }}
rules:
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "whichrank.clusterMetadata" (list . "clean-up" "-clean-up") }}
  {{ $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ toJson $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "whichrank.metadata" (list . "clean-up" "-clean-up") }}
  {{ $hook }}
rules:
  - {apiGroups: ["", batch], resources: [pods, jobs], verbs: [deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "whichrank.metadata" (list . "clean-up" "-clean-up") }}
  {{ $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ toJson $subjects }}
---
apiVersion: batch/v1
kind: Job
{{ include "whichrank.metadata" (list . "clean-up" "-clean-up") }}
  {{ $hook }}
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 240
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      enableServiceLinks: false
      {{- $tolerations := append .Values.operator.tolerations (dict "key" "whichrank.dev/node-fault" "operator" "Exists") }}
      {{- include "whichrank.placement" (list . (merge (dict "tolerations" $tolerations) .Values.operator)) | nindent 6 }}
      containers:
        - name: clean-up
          image: {{ include "whichrank.image" . }}
          imagePullPolicy: IfNotPresent
          command: [/usr/bin/whichrank-operator, --clean-up={{ .Release.Namespace }}]
          resources: {{ toJson .Values.operator.resources }}
          {{- include "whichrank.unprivileged" . | nindent 10 }}
