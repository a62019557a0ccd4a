apiVersion: v1
kind: Service
{{ include "whichrank.metadata" (list . "operator" "") }}
spec:
  selector:
    {{- include "whichrank.selector" (list . "operator") | nindent 4 }}
  ports:
    - {name: tls-pods, port: 443, targetPort: pods}
    - {name: tls-webhook, port: 9443, targetPort: webhook}
