apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "whichrank.metadata" (list . "operator" "") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "whichrank.selector" (list . "operator") | nindent 6 }}
