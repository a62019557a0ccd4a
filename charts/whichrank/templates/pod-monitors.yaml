{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "whichrank.metadata" (list . "operator" "") }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: whichrank, app.kubernetes.io/instance: {{ .Release.Name }}}
  podMetricsEndpoints:
    - port: metrics
      # The agent serves the metrics of pods that have no sidecar, with their own namespace and pod.
      honorLabels: true
      relabelings: [{sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "whichrank.metadata" (list . "operator" "-sidecars") }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {whichrank.dev/injected: "true"}
  podMetricsEndpoints:
    - port: whichrank
      relabelings: [{sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}]
{{- end }}
