{{- /* RBAC cannot grant dry runs alone, so this policy takes back the rest of the operator's right to create pods. */ -}}
{{- if include "whichrank.dryRunsPods" . }}
{{- $name := print (include "whichrank.name" .) "-dry-runs" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "whichrank.clusterMetadata" (list . "dry-run-guard" "-dry-runs") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == '{{ include "whichrank.operatorUser" . }}'
  validations:
    - message: whichrank's operator may submit this pod only as a dry run
      expression: >-
        (has(request.dryRun) && request.dryRun)
        {{- if or .Values.nodes.drain .Values.nodes.checkIdleHours }} || request.namespace == '{{ .Release.Namespace }}'{{ end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "whichrank.clusterMetadata" (list . "dry-run-guard" "-dry-runs") }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
