apiVersion: v1
kind: ConfigMap
{{ include "whichrank.metadata" (list . "operator" "") }}
data:
  settings.json: |
    {{- include "whichrank.settings" . | nindent 4 }}
