apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "whichrank.metadata" (list . "operator" "") }}
