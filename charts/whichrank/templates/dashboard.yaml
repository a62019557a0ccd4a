{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "whichrank.metadata" (list . "operator" "-dashboard") }}
    {{- .Values.dashboard.labels | default (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  whichrank.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
