apiVersion: v1
kind: Service
{{ include "whichrank.metadata" (list . "agent" "-agent") }}
spec:
  # Each pod reaches its own node's agent, and no host port is opened.
  internalTrafficPolicy: Local
  selector:
    {{- include "whichrank.selector" (list . "agent") | nindent 4 }}
  ports:
    - {name: tls-pods, port: 443, targetPort: pods}
